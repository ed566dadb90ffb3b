// Plain functions as nodes, so that no chat model or ToolNode adds to LangGraph's time. The state is `MessagesDeltaValue`,
// since the default stores the whole history at each checkpoint. A snapshot every 100 updates is most of its database.
import { AIMessage, HumanMessage, ToolMessage } from "@langchain/core/messages"
import { END, MessagesDeltaValue, START, StateGraph, StateSchema } from "@langchain/langgraph"
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite"
import { compete, durablePragmas } from "../contest.mjs"

compete((file, workload) => {
  const checkpointer = SqliteSaver.fromConnString(file)
  checkpointer.db.exec(durablePragmas)
  const graph = new StateGraph(new StateSchema({ messages: MessagesDeltaValue }))
    .addNode("model", ({ messages }) => {
      const { text, call } = workload.model(messages)
      const calls = call ? [{ id: call.id, name: call.name, args: call.input }] : []
      return { messages: [new AIMessage({ content: text, tool_calls: calls })] }
    })
    .addNode("tool", ({ messages }) => {
      const [{ id, args }] = messages.at(-1).tool_calls
      return { messages: [new ToolMessage({ tool_call_id: id, content: workload.tool(args) })] }
    })
    .addEdge(START, "model")
    .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls.length > 0 ? "tool" : END))
    .addEdge("tool", "model")
    .compile({ checkpointer })
  return {
    run: async (prompts) => {
      const options = {
        configurable: { thread_id: prompts[0] },
        durability: "sync",
        recursionLimit: 2 * workload.steps + 10
      }
      for (const prompt of prompts) await graph.invoke({ messages: [new HumanMessage(prompt)] }, options)
    },
    synchronous: () => checkpointer.db.prepare("PRAGMA synchronous").get(),
    close: () => checkpointer.db.close()
  }
})
