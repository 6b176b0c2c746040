---@meta neap

---The codec behind the "json" serde. Decoding and then encoding keeps the meaning of any document.
---@class neap.Json
---@field null userdata # JSON's null, which is truthy
local json = {}

---Object keys are written sorted. An empty table is `{}` unless `array` has marked it.
---@param value any
---@return string
function json.encode(value) end

---@param text string
---@return any
function json.decode(text) end

---Marks a table as an array, so that it is `[]` when empty.
---@param items? table
---@return table
function json.array(items) end

---Each writes its arguments to the log, with spaces between them.
---@class neap.Log
---@field debug fun(...: any)
---@field info fun(...: any)
---@field warn fun(...: any)
---@field error fun(...: any)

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

---@class neap.Time
local time = {}

---Reads RFC 3339 text, such as "2024-01-31T12:00:00.5+01:00". Raises for anything else.
---@param text string
---@return integer # ms since 1970, rounded down
function time.parse(text) end

---The start of the period that holds a time. Weeks start on Monday.
---@param ms number # since 1970
---@param unit "second"|"minute"|"hour"|"day"|"week"|"month"|"year"
---@param zone? string # an IANA name, such as "Europe/Berlin"; UTC by default, whatever `TZ` is
---@return integer # ms since 1970
function time.floor(ms, unit, zone) end

---@class neap.Retry
---@field delay_ms integer
---@field reason string?

---@class neap.Application: neap.Descriptor
local Application = {}

---Sets `container_context`.
---@param module string
---@return neap.Application
function Application:with_application_container_context_factory(module) end

---Sets `task_context`.
---@param module string
---@return neap.Application
function Application:with_application_task_context_factory(module) end

---@class neap
---@field json neap.Json
---@field log neap.Log
---@field time neap.Time
---@field CURRENT_TASK neap.Scope
---@field ALL_TASKS_IN_CONTAINER neap.Scope
local neap = {}

---Describes a job. The job file returns the result.
---@param descriptor neap.Descriptor
---@return neap.Application
function neap.application(descriptor) end

---A float stands for the digits that it prints as, so 0.1 is a tenth.
---@param number string|number|neap.Decimal
---@return neap.Decimal
function neap.decimal(number) end

---The field at a dotted path, or nil if anything on the way is missing, null or no table.
---@param value any
---@param path string # such as "user.name", or "items.1.price" for a list's first item
---@return any
function neap.get(value, path) end

---The runtime's clock. In a spec it is the manual one.
---@return integer # ms since 1970
function neap.now_ms() end

---Raise the result with `error`, to undo the call and have it made again after the delay.
---@param delay_ms number
---@param reason? any # for the log
---@return neap.Retry
function neap.retry(delay_ms, reason) end

---Windows of one length that follow each other, aligned to 1970-01-01 UTC.
---@param ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.tumbling(ms, options) end

---Windows of one length, of which one starts every `step_ms`.
---@param ms integer
---@param step_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.hopping(ms, step_ms, options) end

---Windows that end when their key has been quiet for `gap_ms`.
---@param gap_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.session(gap_ms, options) end

---One window for each distinct set of a key's messages that are at most `difference_ms` apart. Both ends are inclusive.
---@param difference_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.sliding(difference_ms, options) end

---@class neap.CalendarOptions: neap.WindowOptions
---@field zone? string # an IANA name, such as "Europe/Berlin"; UTC by default

---Windows that follow a zone's calendar, so a day may have 23 or 25 hours. Weeks start on Monday.
---@param unit "hour"|"day"|"week"|"month"
---@param options? neap.CalendarOptions
---@return neap.WindowSpec
function neap.calendar(unit, options) end

return neap
