---@meta

---An exact decimal number. `+`, `-`, `*`, `//`, `%`, `<` and `<=` are exact, and take Lua's numbers too; `/` and `^`
---give floats. `==` is true only between two decimals.
---@class neap.Decimal
---@operator add(neap.Decimal|number): neap.Decimal
---@operator sub(neap.Decimal|number): neap.Decimal
---@operator mul(neap.Decimal|number): neap.Decimal
---@operator div(neap.Decimal|number): number
---@operator pow(neap.Decimal|number): number
---@operator idiv(neap.Decimal|number): neap.Decimal|integer
---@operator mod(neap.Decimal|number): neap.Decimal|integer
---@operator unm: neap.Decimal
---@operator concat(string): string
local Decimal = {}

---Divides, and rounds half to even.
---@param divisor neap.Decimal|number|string
---@param places integer # after the point
---@return neap.Decimal
function Decimal:div(divisor, places) end

---Rounds half to even, or adds zeros.
---@param places? integer # after the point; 0 by default, and -2 for hundreds
---@return neap.Decimal
function Decimal:round(places) end

---@class neap.TimeOptions
---@field format? string # as for strftime, such as "%Y-%m-%d %H:%M:%S.%3f"; RFC 3339 by default
---@field zone? string # an IANA name, such as "Europe/Berlin", or an offset, "+05:30"; UTC by default, whatever `TZ` is

---@class neap.Time
local time = {}

---Reads RFC 3339 text, such as "2024-01-31T12:00:00.5+01:00". Other text needs `format`, or `zone` if it only lacks
---the offset. A local time that the clocks skipped or repeated has the offset from before the change.
---@param text string
---@param options? neap.TimeOptions
---@return integer # ms since 1970, rounded down
function time.parse(text, options) end

---Writes a time, by default as in "2024-01-31T12:00:00.000Z".
---@param ms number # since 1970
---@param options? neap.TimeOptions
---@return string
function time.format(ms, options) end

---The start of the period that holds a time. Weeks start on Monday.
---@param ms number # since 1970
---@param unit "second"|"minute"|"hour"|"day"|"week"|"month"|"year"
---@param zone? string # an IANA name, such as "Europe/Berlin", or an offset, "+05:30"; UTC by default, whatever `TZ` is
---@return integer # ms since 1970
function time.floor(ms, unit, zone) end

---Each gives lower-case hexadecimal digits.
---@class neap.Hash
---@field sha256 fun(text: string): string
---@field md5 fun(text: string): string
---@field xxh3 fun(text: string): string # of 64 bits; quick, but not cryptographic
---@field hmac_sha256 fun(key: string, text: string): string

---@class neap.Base64
---@field encode fun(bytes: string, options?: { url?: boolean }): string # `url`: the URL-safe alphabet, and no padding
---@field decode fun(text: string): string # takes either alphabet, with or without padding and line breaks

---@class neap.Hex
---@field encode fun(bytes: string): string # in lower case
---@field decode fun(text: string): string # takes either case, line breaks, and `0x` or `\x` in front

---Percent-encoding, for one part of a URL. With `form`, a space is a `+`, as in a query.
---@class neap.Url
---@field encode fun(text: string, options?: { form?: boolean }): string
---@field decode fun(text: string, options?: { form?: boolean }): string

---PCRE2's regular expressions, on UTF-8 text. A match's captures are its groups, or the whole match if there are none,
---or one table if any group has a name.
---@class neap.Regex
local re = {}

---The first match's captures, or nil.
---@param text string
---@param pattern string
---@param init? integer # the byte to start at
---@return any ...
function re.match(text, pattern, init) end

---An iterator over each match's captures.
---@param text string
---@param pattern string
---@param init? integer # the byte to start at
---@return fun(): any, ...
function re.gmatch(text, pattern, init) end

---Replaces matches, as `string.gsub` does.
---@param text string
---@param pattern string
---@param replacement string|number|table|function # a string may hold `%0` to `%9`, `%{name}` and `%%`
---@param most? integer # replacements
---@return string
---@return integer count
function re.gsub(text, pattern, replacement, most) end

---The pieces between the matches.
---@param text string
---@param pattern string
---@param most? integer # pieces; the last holds the rest
---@return string[]
function re.split(text, pattern, most) end

---@class neap.InspectOptions
---@field depth? integer # how many levels of tables are shown; 32 by default
---@field indent? boolean # whether each entry has a line of its own
