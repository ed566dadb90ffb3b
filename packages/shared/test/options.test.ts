import { describe, expect, it } from "@effect/vitest"
import { definedMembers } from "../src/members.js"
import { nearest } from "../src/nearest.js"
import {
  argumentFault,
  callback,
  configFault,
  duration,
  either,
  listOf,
  oneOf,
  only,
  required,
  text,
  wholeFrom
} from "../src/options.js"

const check = only({
  name: text,
  concurrency: wholeFrom(1),
  timeout: duration,
  beforeTool: callback,
  outage: either(oneOf(false), only({ waitUpTo: required(duration) })),
  tools: listOf(only({ name: text }))
})
const fault = (given) => configFault("the thing", check, given)

it.each([
  [{ concurency: 1 }, "The thing has no option concurency. Did you mean concurrency? It takes name, concurrency,"],
  [{ colour: 1 }, "The thing has no option colour. It takes name,"],
  [{ toString: 1 }, "no option toString"],
  [JSON.parse('{ "__proto__": 1 }'), "no option __proto__"],
  [{ "a\n\u001b[2J": 1 }, 'no option "a\\n\\u001b[2J"'],
  [Object.create({ nmae: "inherited" }), "no option nmae. Did you mean name?"],
  [{ outage: { waitUpto: 1 } }, "no option outage.waitUpto. Did you mean waitUpTo?"],
  [{ outage: {} }, "outage.waitUpTo of the thing must be given."],
  [{ outage: true }, "outage of the thing must be false or an object."],
  [{ tools: [{}, { name: 1 }] }, "tools[1].name of the thing must be a string."],
  [{ tools: [undefined] }, "tools[0] of the thing must be given."],
  [{ concurrency: Number.NaN }, "concurrency of the thing must be at least 1"],
  [{ concurrency: "2" }, "concurrency of the thing must be at least 1"],
  [{ timeout: Number.NaN }, "timeout of the thing must be a duration"],
  [{ name: null }, "name of the thing must be a string."],
  ...[null, "text", [], new Map([["name", "a"]]), Promise.resolve({})].map((given) => [given, "must be an object."])
])("%j is refused by its cause", (given, said) => expect(fault(given)).toContain(said))

it.each([undefined, {}, { colour: undefined, name: undefined }, { outage: false }, Object.create(null)])(
  "%j has no fault",
  (given) => expect(fault(given)).toBeUndefined()
)

it("no message holds a value", () => {
  const throwing = Object.defineProperty({}, "name", { get: () => JSON.parse("hunter2") })
  for (const given of [{ apiKey: "hunter2" }, { timeout: "hunter2" }, "hunter2", throwing]) {
    const said = [fault(given), JSON.stringify(argumentFault("options", check, given))]
    expect(said).toEqual(said.map(() => expect.stringMatching(/^(?!.*hunter2)./)))
  }
})

describe("an instance of a class", () => {
  class Guard {
    #secret = "kept"
    calls = 0
    beforeTool() {
      return `${this.#secret} ${++this.calls}`
    }
  }

  it("may keep state for its hooks, which its copy still reaches", () => {
    const guard = new (class extends Guard {})()
    const { beforeTool } = definedMembers(guard)
    expect([fault(guard), beforeTool(), guard.calls]).toEqual([undefined, "kept 1", 1])
  })

  it.each([
    [
      class extends Guard {
        onToolCall() {}
      },
      /no option onToolCall.*#private/
    ],
    [
      class extends Guard {
        timeOut = 1
      },
      /Did you mean timeout/
    ],
    [
      class {
        colour = "red"
      },
      /no option colour/
    ],
    [
      class {
        get concurrency() {
          return 0
        }
      },
      /concurrency of the thing must be/
    ]
  ])("is refused for a member that would do nothing (%#)", (Class, said) => expect(fault(new Class())).toMatch(said))
})

it.each([
  ["blok", "block"],
  ["only_from", "onlyFrom"],
  ["beforeToolCall", "beforeTool"],
  ["label", "labels"],
  ["x", undefined],
  ["instructions", undefined]
])("the nearest name to %s is %s", (given, meant) => {
  expect(nearest(given, ["id", "block", "onlyFrom", "afterTool", "beforeTool", "labels"])).toBe(meant)
})
