// Makes hidden characters visible.
const spelt = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`

/** Spells out the characters that hide or reorder text. */
export const visible = (text: string): string =>
  text.replace(/\r\n/g, "\n").replace(/(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}]/gu, spelt)

/**
 * For text that a person must judge: also spells out each character that takes no room, or passes for a space. To a
 * shell, a backslash before CRLF doesn't join two lines, though it looks as if it did.
 */
export const exact = (text: string): string =>
  text.replace(/[^\P{C}\n\t]|[^\P{Z} ]|\p{Default_Ignorable_Code_Point}/gu, spelt)
