import { render } from "preact"
import { App } from "./App.js"
import { watchAddress } from "./route.js"
import { watchTokens } from "./server/token.js"
import { applyTheme } from "./theme.js"

applyTheme()
watchTokens()
watchAddress()
render(<App />, document.body)
