// Converts scopes, and the two things that need one: layers and streams.
import * as Chunk3 from "effect/Chunk"
import * as Effect3 from "effect/Effect"
import * as ExecutionStrategy3 from "effect/ExecutionStrategy"
import type * as Exit3 from "effect/Exit"
import * as Layer3 from "effect/Layer"
import * as Option3 from "effect/Option"
import * as Scope3 from "effect/Scope"
import * as Stream3 from "effect/Stream"
import * as Array4 from "effect4/Array"
import * as Cause from "effect4/Cause"
import * as Effect from "effect4/Effect"
import * as Layer from "effect4/Layer"
import * as Pull from "effect4/Pull"
import * as Scope from "effect4/Scope"
import * as Stream from "effect4/Stream"
import { contextDown, contextUp, type Shared } from "./contexts.js"
import { pair, type Rule, unopened } from "./crossing.js"
import { effectDown, effectUp } from "./effects.js"
import { exitDown, exitUp } from "./exits.js"

/** Each finalizer goes straight to the application's scope, so that those of both sides run in one order. */
const scopeDown = (scope: Scope.Scope): object => {
  const addFinalizer = (
    finalizer: (exit: Exit3.Exit<unknown, unknown>) => Effect3.Effect<void>
  ): Effect3.Effect<void> =>
    Effect3.uninterruptible(effectDown(Scope.addFinalizerExit(scope, (exit) => effectUp(finalizer(exitDown(exit))))))
  const fork = (strategy: ExecutionStrategy3.ExecutionStrategy): Effect3.Effect<Scope3.CloseableScope> =>
    Effect3.tap(Scope3.make(strategy), (child) => addFinalizer((exit) => Scope3.close(child, exit)))
  return { [Scope3.ScopeTypeId]: Scope3.ScopeTypeId, strategy: ExecutionStrategy3.sequential, addFinalizer, fork }
}

const scopeUp = (scope: Scope3.Scope): Scope.Scope => {
  const twin = Scope.makeUnsafe()
  Effect3.runFork(Scope3.addFinalizerExit(scope, (exit) => effectDown(Scope.close(twin, exitUp(exit)))))
  return twin
}

export const scopes: Shared = {
  keys: { engine: Scope3.Scope.key, application: Scope.Scope.key },
  up: (scope: Scope3.Scope) => pair("up", scope, scopeUp(scope)),
  down: (scope: Scope.Scope) => pair("down", scope, scopeDown(scope))
}

export const layers: Rule = {
  up: (value) =>
    Layer3.isLayer(value) ? Layer.effectContext(effectUp(Effect3.map(Layer3.build(value), contextUp))) : undefined,
  down: (value) => {
    if (!Layer.isLayer(value)) return undefined
    // With a memo of its own, because the engine decides when a layer is built again.
    const built = Effect.flatMap(Effect.scope, (scope) =>
      Layer.buildWithMemoMap(value, Layer.makeMemoMapUnsafe(), scope)
    )
    return Layer3.scopedContext(effectDown(Effect.map(built, contextDown)))
  }
}

const streamUp = <A, E, R>(stream: Stream3.Stream<A, E, R>): Stream.Stream<A, E> => {
  const opened = Effect3.map(Stream3.toPull(stream), (pull) =>
    unopened(
      Effect3.matchEffect(pull, {
        onSuccess: (chunk) => Effect3.succeed(Chunk3.toArray(chunk)),
        onFailure: Option3.match({ onNone: () => Effect3.succeed(undefined), onSome: Effect3.fail })
      })
    )
  )
  // `toPull` needs a scope, and the caller may have none. `unwrap` makes one that closes when the stream ends.
  return Stream.unwrap(
    Effect.map(effectUp(opened), (box) => {
      const pull = effectUp(box.value)
      const next: Effect.Effect<Array4.NonEmptyReadonlyArray<A>, E | Cause.Done> = Effect.flatMap(pull, (items) => {
        if (items === undefined) return Cause.done()
        return Array4.isReadonlyArrayNonEmpty(items) ? Effect.succeed(items) : next
      })
      return Stream.fromPull(Effect.succeed(next))
    })
  )
}

const streamDown = <A, E, R>(stream: Stream.Stream<A, E, R>): Stream3.Stream<A, E> => {
  const opened = Effect.map(Stream.toPull(stream), (pull) =>
    unopened(Pull.catchDone(pull, () => Effect.succeed(undefined)))
  )
  return Stream3.unwrapScoped(
    Effect3.map(effectDown(opened), (box) =>
      Stream3.repeatEffectChunkOption(
        Effect3.flatMap(Effect3.asSomeError(effectDown(box.value)), (items) =>
          items === undefined ? Effect3.fail(Option3.none()) : Effect3.succeed(Chunk3.fromIterable(items))
        )
      )
    )
  )
}

const isStream3 = (value: object): value is Stream3.Stream<unknown, unknown, unknown> => Stream3.StreamTypeId in value

export const streams: Rule = {
  up: (value) => (isStream3(value) ? streamUp(value) : undefined),
  down: (value) => (Stream.isStream(value) ? streamDown(value) : undefined)
}
