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
---@field base64 neap.Base64
---@field hash neap.Hash
---@field hex neap.Hex
---@field http neap.Http
---@field json neap.Json
---@field log neap.Log
---@field re neap.Regex
---@field time neap.Time
---@field url neap.Url
---@field CURRENT_TASK neap.Scope
---@field ALL_TASKS_IN_CONTAINER neap.Scope
local neap = {}

---Describes a job. The job file returns the result.
---@param descriptor neap.Descriptor
---@return neap.Application
function neap.application(descriptor) end

---Avro, as the serde of a key, a value or a table.
---@param options? neap.SchemaOptions
---@return neap.SchemaSerde
function neap.avro(options) end

---Protobuf, as the serde of a key, a value or a table.
---@param options? neap.SchemaOptions
---@return neap.SchemaSerde
function neap.protobuf(options) end

---JSON that has a JSON Schema, as the serde of a key, a value or a table.
---@param options? neap.SchemaOptions
---@return neap.SchemaSerde
function neap.json_schema(options) end

---The full name of a decoded record or message, where there was a choice: in a union of several records, or as the
---whole value of an input or a table whose `subject` is "record" or "topic-record". Otherwise nil.
---@param value any
---@return string?
function neap.type_of(value) end

---A float stands for the digits that it prints as, so 0.1 is a tenth.
---@param number string|number|neap.Decimal
---@return neap.Decimal
function neap.decimal(number) end

---The field at a dotted path, or nil if anything on the way is missing, null or no table.
---@param value any
---@param path string # such as "user.name", or "items.1.price" for a list's first item
---@return any
function neap.get(value, path) end

---Any value as readable text, with keys in order.
---@param value any
---@param options? neap.InspectOptions
---@return string
function neap.inspect(value, options) end

---A random UUID, of version 4. A replay gives another, and so does each run of a spec.
---@return string
function neap.uuid() end

---The runtime's clock. In a spec it is the manual one.
---@return integer # ms since 1970
function neap.now_ms() end

---Suspends the call, and not the container. In a spec it follows the manual clock.
---@param ms number
function neap.sleep(ms) end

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
---@field zone? string # an IANA name, such as "Europe/Berlin", or an offset, "+05:30"; UTC by default

---Windows that follow a zone's calendar, so a day may have 23 or 25 hours. Weeks start on Monday.
---@param unit "hour"|"day"|"week"|"month"
---@param options? neap.CalendarOptions
---@return neap.WindowSpec
function neap.calendar(unit, options) end

return neap
