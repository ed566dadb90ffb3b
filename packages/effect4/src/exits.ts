// Converts exits and causes.
import * as Cause3 from "effect/Cause"
import * as Exit3 from "effect/Exit"
import * as FiberId3 from "effect/FiberId"
import * as Cause from "effect4/Cause"
import * as Exit from "effect4/Exit"
import { down, up } from "./crossing.js"

export const causeUp = <E>(cause: Cause3.Cause<E>): Cause.Cause<E> =>
  Cause3.isInterruptedOnly(cause)
    ? Cause.interrupt()
    : Cause.fromReasons([
        ...Array.from(Cause3.failures(cause), (error) => Cause.makeFailReason(up<E>(error))),
        ...Array.from(Cause3.defects(cause), (defect) => Cause.makeDieReason(up(defect)))
      ])

export const exitUp = <A, E>(exit: Exit3.Exit<A, E>): Exit.Exit<A, E> =>
  Exit3.isSuccess(exit) ? Exit.succeed(up(exit.value)) : Exit.failCause(causeUp(exit.cause))

const reasonDown = <E>(reason: Cause.Reason<E>): Cause3.Cause<E> => {
  if (Cause.isFailReason(reason)) return Cause3.fail(down(reason.error))
  return Cause.isDieReason(reason) ? Cause3.die(down(reason.defect)) : Cause3.interrupt(FiberId3.none)
}

export const exitDown = <A, E>(exit: Exit.Exit<A, E>): Exit3.Exit<A, E> =>
  Exit.isSuccess(exit)
    ? Exit3.succeed(down(exit.value))
    : Exit3.failCause(
        exit.cause.reasons.map(reasonDown).reduce((all, one) => Cause3.sequential(all, one), Cause3.empty)
      )
