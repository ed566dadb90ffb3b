/** @internal */
export { findProject, projectStateDirectory } from "./project/project.js"
export { Rewake } from "./Rewake.js"
export type { SqliteOptions } from "./sqlite.js"
