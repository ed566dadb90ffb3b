// The bearer token. One from a link or the sign-in form is only offered: it is saved once the server has accepted it.
import { Store } from "../Store.js"

/** The path that the server is mounted at. */
export const base = location.pathname.replace(/\/?$/, "/")

const key = `rewake:token:${base}`
let offered: string | undefined

/** Whether the page may be shown, or why it must ask for a token. */
export const access = new Store<"open" | "no-token" | "refused">("open")

export const currentToken = (): string | undefined => offered ?? localStorage.getItem(key) ?? undefined

/** Takes a token, or the whole address that holds one. */
export const offerToken = (given: string): void => {
  offered = (new URLSearchParams(given.split("#")[1]).get("token") ?? given).trim()
  access.set("open")
}

export const tokenAccepted = (token: string | undefined): void => {
  if (token === undefined || token !== offered) return
  localStorage.setItem(key, token)
  offered = undefined
}

/** Returns whether there is another token to try. */
export const tokenRefused = (token: string | undefined): boolean => {
  if (token === offered) offered = undefined
  const next = currentToken()
  if (next !== undefined && next !== token) return true
  if (access.value === "open") access.set(token === undefined ? "no-token" : "refused")
  return false
}

export const forgetToken = (): void => {
  localStorage.removeItem(key)
  offered = undefined
  access.set("no-token")
}

/** Takes a token out of the address, so that a link copied from the address bar gives nothing away. */
const takeFromAddress = (): void => {
  const params = new URLSearchParams(location.hash.slice(1))
  if (!params.has("token")) return
  offerToken(location.hash)
  params.delete("token")
  history.replaceState(null, "", `#${params}`)
}

/** Picks up tokens from the address, and from other tabs. */
export const watchTokens = (): void => {
  takeFromAddress()
  addEventListener("hashchange", takeFromAddress)
  addEventListener("storage", (event) => event.key === key && event.newValue !== null && access.set("open"))
}
