-- What a job's scripts use besides the handles that they are given. meta/neap.lua describes it.

if not package.preload["neap.native"] then
  require "neap.core" -- A plain Lua interpreter must load the part that is written in C.
end
local native = require "neap.native"

---@type table<string, any>
local neap = {
  base64 = native.base64,
  decimal = native.decimal,
  get = native.get,
  hash = native.hash,
  hex = native.hex,
  http = {},
  json = native.json,
  log = native.log,
  now_ms = native.now_ms,
  re = native.re,
  retry = native.retry,
  sleep = native.sleep,
  TOMBSTONE = native.TOMBSTONE,
  time = native.time,
  type_of = native.type_of,
  url = native.url,
  uuid = native.uuid,
  CURRENT_TASK = native.CURRENT_TASK,
  ALL_TASKS_IN_CONTAINER = native.ALL_TASKS_IN_CONTAINER,
}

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

---@param module string
---@return table
function Application:with_application_container_context_factory(module)
  self.container_context = check_module_name(module)
  return self
end

---@param module string
---@return table
function Application:with_application_task_context_factory(module)
  self.task_context = check_module_name(module)
  return self
end

---@param descriptor neap.Descriptor
---@return neap.Application
function neap.application(descriptor)
  if type(descriptor) ~= "table" then
    error(("neap.application takes a table of fields, but got %s"):format(type(descriptor)), 2)
  end
  return setmetatable(descriptor, application_metatable) --[[@as neap.Application]]
end

function neap.inspect(...)
  return require "neap.inspect"(...)
end

for _, format in ipairs { "avro", "protobuf", "json_schema" } do
  neap[format] = function(options)
    if options ~= nil and type(options) ~= "table" then
      error(('neap.%s takes a table of options, as in { schema = "FILE" }, but got %s')
        :format(format, type(options)), 2)
    end
    local serde = {}
    for name, value in pairs(options or {}) do
      serde[name] = value
    end
    serde.format = format
    return serde
  end
end

-- These are loaded only by jobs that use them. The tail calls keep the user's line as the place of an error.
for _, name in ipairs { "get", "post", "request" } do
  neap.http[name] = function(...) return require("neap.http")[name](...) end
end
for _, kind in ipairs { "tumbling", "hopping", "sliding", "session", "calendar" } do
  neap[kind] = function(...) return require("neap.streams.windows")[kind](...) end
end

return neap
