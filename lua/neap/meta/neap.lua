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
---@field json neap.Json
---@field log neap.Log
---@field CURRENT_TASK neap.Scope
---@field ALL_TASKS_IN_CONTAINER neap.Scope
local neap = {}

---Describes a job. The job file returns the result.
---@param descriptor neap.Descriptor
---@return neap.Application
function neap.application(descriptor) end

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

return neap
