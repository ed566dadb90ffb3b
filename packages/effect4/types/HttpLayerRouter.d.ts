// In Effect 4 it is the only router.
export type { HttpRouter } from "effect4/http/HttpRouter"
