// Takes the place of `jiti` in the command, so that a config is written in Effect 4.
import * as Jiti from "jiti"
import { down } from "./index.js"

export const createJiti = (...options: Parameters<typeof Jiti.createJiti>): Pick<Jiti.Jiti, "evalModule"> => ({
  evalModule: async (...args) => {
    const module = await Jiti.createJiti(...options).evalModule(...args)
    return down({ ...Object(module) })
  }
})
