// Light and dark.
const key = "rewake:theme"
const system = matchMedia("(prefers-color-scheme: dark)")

export const applyTheme = (): void => {
  document.documentElement.style.colorScheme = localStorage.getItem(key) ?? ""
}

/** Switches to the other theme. Choosing the system's own goes back to following it. */
export const toggleTheme = (): void => {
  const [same, other] = system.matches ? ["dark", "light"] : ["light", "dark"]
  if ((localStorage.getItem(key) ?? same) === same) localStorage.setItem(key, other)
  else localStorage.removeItem(key)
  applyTheme()
}
