/** The inspector as one page. `scripts/build.mjs` writes the module. */
export declare const html: string
