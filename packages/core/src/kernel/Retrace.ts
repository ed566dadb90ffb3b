// Holds one run of a durable tool to its journal. The code is given each ending in the recorded order, and only once it
// has asked for all that it had asked for before. So a race has one winner in every run, however long each part takes.
import type { Journal, Operation, OperationKind, Place } from "./Journal.js"
import { describeOperation, isGivenUp } from "./Journal.js"

/** One step or wait that the code has asked for in this run. */
export interface Asked extends Place {
  readonly kind: OperationKind
  /** The name that the journal has it under, or will. */
  readonly name: string
  /** `ready`: its ending is read and decoded. `over`: the code has its ending, or has given it up. */
  stage: "open" | "ready" | "over"
}

/** An operation that has no recorded place was asked for some time before it began. */
const placeOf = ({ after, seq }: Operation): number => after ?? seq

/** With no recorded place, one that was given up may have been asked for only after its race was decided. */
const mustBeAskedFor = (operation: Operation): boolean =>
  operation.within === undefined && (operation.after !== undefined || !isGivenUp(operation))

export class Retrace {
  private readonly asks = new Map<string, Asked>()
  /** What earlier runs asked for, by its place. */
  private readonly expected: ReadonlyArray<Operation>
  private askedUpTo = 0
  private givenUpTo = 0
  private lastGiven = 0

  constructor(private readonly journal: Journal) {
    this.expected = journal.operations.filter(mustBeAskedFor).sort((a, b) => placeOf(a) - placeOf(b))
  }

  /** Gives nothing for a name that this run has used already. */
  ask(kind: OperationKind, names: readonly [string, ...Array<string>], within: string | undefined): Asked | undefined {
    const name = names.find((each) => this.journal.find(kind, each) !== undefined) ?? names[0]
    if (this.askFor({ kind, name }) !== undefined) return undefined
    const ask: Asked = { kind, name, after: this.lastGiven, within, stage: "open" }
    this.asks.set(`${kind} ${name}`, ask)
    return ask
  }

  /** The first operation of an earlier run that this one has not asked for. */
  get missing(): Operation | undefined {
    while (this.askFor(this.expected[this.askedUpTo]) !== undefined) this.askedUpTo++
    return this.expected[this.askedUpTo]
  }

  /** Whether the code has come to the end of its journal. Until then nothing new may start: it may be an old step renamed. */
  get isAtEnd(): boolean {
    return this.missing === undefined && this.nextEnded === undefined
  }

  /** Takes the ask whose ending the code is to be given now, if there is one. */
  takeNext(): Asked | undefined {
    const { nextEnded, missing } = this
    const [ask, seq = 0] = [this.askFor(nextEnded), nextEnded?.ending?.seq]
    if (ask?.stage !== "ready" || (missing !== undefined && placeOf(missing) < seq)) return undefined
    ask.stage = "over"
    this.lastGiven = seq
    return ask
  }

  /** How the code has left its journal, if it has. */
  get mismatch(): string | undefined {
    return this.describe(this.missing)
  }

  /** The same for a step that runs again, and has not asked for all that its work had begun. */
  mismatchWithin(step: string): string | undefined {
    return this.describe(
      this.journal.operations.find(
        (each) => each.within === step && !isGivenUp(each) && this.askFor(each) === undefined
      )
    )
  }

  private describe(missing: Operation | undefined): string | undefined {
    if (missing === undefined) return undefined
    const stray = [...this.asks.values()].find(({ kind, name }) => this.journal.find(kind, name) === undefined)
    const instead = stray === undefined ? "" : ` It asks for ${describeOperation(stray)} instead.`
    return `The code no longer asks for ${describeOperation(missing)}, which this call has begun.${instead}`
  }

  private get nextEnded(): Operation | undefined {
    while (this.askFor(this.journal.ended[this.givenUpTo])?.stage === "over") this.givenUpTo++
    return this.journal.ended[this.givenUpTo]
  }

  private askFor(operation: Pick<Operation, "kind" | "name"> | undefined): Asked | undefined {
    return operation && this.asks.get(`${operation.kind} ${operation.name}`)
  }
}
