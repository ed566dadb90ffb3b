// Writes a report of each subpath's public API to api/, from the built declarations. `--check` fails on a change instead.
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { CompilerState, Extractor, ExtractorConfig } from "@microsoft/api-extractor"
import ts from "typescript"

const root = fileURLToPath(new URL("..", import.meta.url))
const check = process.argv.includes("--check")
const packageJsonFullPath = join(root, "package.json")
const entries = Object.entries(JSON.parse(readFileSync(packageJsonFullPath, "utf8")).exports).filter(
  ([, { types }]) => types
)
const files = entries.map(([, { types }]) => join(root, types))
const reportFolder = join(root, "api")
mkdirSync(reportFolder, { recursive: true })
const reportTempFolder = mkdtempSync(join(tmpdir(), "rewake-api-"))
process.on("exit", () => rmSync(reportTempFolder, { recursive: true }))

const silent = { default: { logLevel: "none" } }
const configFor = (name, entry) =>
  ExtractorConfig.prepare({
    packageJsonFullPath,
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: entry,
      newlineKind: "lf",
      compiler: {
        overrideTsconfig: {
          compilerOptions: { module: "nodenext", strict: true, skipLibCheck: true, types: ["node"] },
          files
        }
      },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder,
        reportTempFolder,
        // A type that an export only mentions is part of the promise too.
        includeForgottenExports: true
      },
      messages: { compilerMessageReporting: silent, extractorMessageReporting: silent, tsdocMessageReporting: silent }
    }
  })

/** A value and a type of one name share a comment, as they do in an editor. */
const undocumented = (program, entry) => {
  const checker = program.getTypeChecker()
  const declared = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
  return checker
    .getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)))
    .filter((symbol) => !declared(symbol).declarations[0].getSourceFile().fileName.includes("/node_modules/@effect/"))
    .filter((symbol) => declared(symbol).getDocumentationComment(checker).length === 0)
    .map((symbol) => symbol.name)
}

let compilerState
for (const [index, [subpath]] of entries.entries()) {
  const name = subpath.replace(".", "rewake").replaceAll("/", "-")
  const config = configFor(name, files[index])
  compilerState ??= CompilerState.create(config)
  const { apiReportChanged } = Extractor.invoke(config, {
    compilerState,
    localBuild: !check,
    messageCallback: (message) => Object.assign(message, { handled: true })
  })
  const problems = undocumented(compilerState.program, files[index]).map((what) => `${what} has no doc comment.`)
  if (check && apiReportChanged)
    problems.push("its API has changed. If that is meant, run `npm run api` and commit the report.")
  for (const problem of problems) console.error(`${name}: ${problem}`)
  if (problems.length > 0) process.exitCode = 1
}

// An application compiles with `skipLibCheck`, where a name that `@internal` has stripped would silently be `any`.
const program = ts.createProgram(files, { module: ts.ModuleKind.NodeNext, strict: true, types: ["node"], noEmit: true })
for (const file of program.getSourceFiles().filter(({ fileName }) => !fileName.includes("/node_modules/"))) {
  for (const { messageText } of program.getSemanticDiagnostics(file)) {
    console.error(`${file.fileName}: ${ts.flattenDiagnosticMessageText(messageText, " ")}`)
    process.exitCode = 1
  }
}
if (!process.exitCode) console.log(`The API reports of ${entries.length} subpaths are up to date.`)
