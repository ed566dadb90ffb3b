// Turns a toolkit of `@effect/ai` into Rewake's tools.
import * as AiTool from "@effect/ai/Tool"
import type * as Toolkit from "@effect/ai/Toolkit"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import { Tool } from "rewake"

type Needs<Tools extends Record<string, AiTool.Any>> =
  AiTool.HandlersFor<Tools> | AiTool.Requirements<Tools[keyof Tools]>

type Behaviour = Pick<Tool, "replay" | "approval" | "exclusive" | "timeout" | "transactional" | "loopDetection">

const isHarmless = ({ annotations }: AiTool.Any): boolean =>
  Context.get(annotations, AiTool.Readonly) || Context.get(annotations, AiTool.Idempotent)

export const tools = <Tools extends Record<string, AiTool.Any>>(
  toolkit: Toolkit.Toolkit<Tools>,
  behaviours?: { readonly [Name in keyof Tools]?: Behaviour }
): ReadonlyArray<Tool<Needs<Tools>>> =>
  Object.entries(toolkit.tools)
    .filter(([, tool]) => !AiTool.isProviderDefined(tool))
    .map(([name, tool]) => {
      const { ast } = tool.parametersSchema
      return Tool.make({
        name,
        description: tool.description ?? Option.getOrElse(SchemaAST.getDescriptionAnnotation(ast), () => ""),
        // `handle` is typed as if it took decoded parameters, but it decodes them itself.
        parameters: Schema.encodedBoundSchema(Schema.make<AiTool.Parameters<Tools[string]>>(ast)),
        replay: isHarmless(tool) ? "safe" : "never",
        ...behaviours?.[name],
        execute: (input): Effect.Effect<unknown, unknown, Needs<Tools>> =>
          toolkit.pipe(
            Effect.flatMap(({ handle }) => handle<keyof Tools>(name, input)),
            Effect.flatMap(({ isFailure, encodedResult }) =>
              isFailure ? Effect.fail(encodedResult) : Effect.succeed(encodedResult)
            )
          )
      })
    })
