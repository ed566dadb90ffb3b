// Compiles the modules that it is given, strictly. It also checks the package's own declarations, in which a name that
// Effect 4 lacks would silently become `any`. The stand-in for such a name goes in packages/effect4/types.
import { createRequire } from "node:module"
import ts from "typescript"

const require = createRequire(import.meta.url)
const manifest = require.resolve("rewake-effect4/package.json")
const folder = manifest.replace(/package\.json$/, "")
const declarations = Object.values(require(manifest).exports).flatMap(({ types }) => (types ? folder + types : []))
const options = { strict: true, module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2023, types: ["node"] }
const program = ts.createProgram([...process.argv.slice(2), ...declarations], options)
/** Some private declarations name members that are stripped as `@internal`, or `pg`, whose types are not installed. */
const isPrivate = ({ file, code, messageText }) =>
  file.isDeclarationFile && (code === 7016 || (code === 2339 && !String(messageText).includes("typeof import")))
const problems = program
  .getSourceFiles()
  .filter(({ fileName, isDeclarationFile }) => !isDeclarationFile || fileName.startsWith(folder))
  .flatMap((file) => [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)])
  .filter((problem) => !isPrivate(problem))
console.log(ts.formatDiagnostics([...program.getOptionsDiagnostics(), ...problems], ts.createCompilerHost(options)))
process.exitCode = program.getOptionsDiagnostics().length + problems.length > 0 ? 1 : 0
