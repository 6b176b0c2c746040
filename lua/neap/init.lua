-- The `neap` module: what a job's scripts use besides the handles that they are given.

if not package.preload["neap.native"] then
  require "neap.core" -- A plain Lua interpreter must load the part that is written in C.
end
local native = require "neap.native"

---@class neap
local neap = {
  ---@type neap.Json
  json = native.json,
  ---@type neap.Log
  log = native.log,
  ---The runtime's clock, in milliseconds since 1970. In a spec it is the manual one.
  ---@type fun(): integer
  now_ms = native.now_ms,
  ---Raise the result with `error` to undo the call and have it made again after `delay_ms`.
  ---@type fun(delay_ms: number, reason?: string): neap.Retry
  retry = native.retry,
  ---@type neap.Scope
  CURRENT_TASK = native.CURRENT_TASK,
  ---@type neap.Scope
  ALL_TASKS_IN_CONTAINER = native.ALL_TASKS_IN_CONTAINER,
}

---@class neap.Application: neap.Descriptor
local Application = {}
local application_metatable = { __index = Application }

---@param module any
---@return string
local function check_module_name(module)
  if type(module) ~= "string" then
    error(("a factory is given by the name of its module, but this is a %s"):format(type(module)), 3)
  end
  return module
end

---Sets `container_context`.
---@param module string
---@return neap.Application
function Application:with_application_container_context_factory(module)
  self.container_context = check_module_name(module)
  return self
end

---Sets `task_context`.
---@param module string
---@return neap.Application
function Application:with_application_task_context_factory(module)
  self.task_context = check_module_name(module)
  return self
end

---Describes a job. The job file returns the result.
---@param descriptor neap.Descriptor
---@return neap.Application
function neap.application(descriptor)
  if type(descriptor) ~= "table" then
    error(("neap.application takes a table of fields, but got %s"):format(type(descriptor)), 2)
  end
  return setmetatable(descriptor, application_metatable) --[[@as neap.Application]]
end

-- The tail calls below keep the user's line as the place of an error.

---Windows of one length that follow each other, aligned to the epoch.
---@param ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.tumbling(ms, options)
  return require("neap.streams.windows").tumbling(ms, options)
end

---Windows of one length, of which one starts every `step_ms`.
---@param ms integer
---@param step_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.hopping(ms, step_ms, options)
  return require("neap.streams.windows").hopping(ms, step_ms, options)
end

---Windows that end when their key has been quiet for `gap_ms`.
---@param gap_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function neap.session(gap_ms, options)
  return require("neap.streams.windows").session(gap_ms, options)
end

return neap
