-- The script's functions and function objects: how they are called, initialised and closed.
local native = require "neap.native"

local functions = {}

local TOMBSTONE = native.TOMBSTONE

-- Stands for a key that no function looks at. It stays in the envelope, unless the message is sent.
functions.UNREAD_KEY = {}

---Hands a message to the next operator. Headers travel as the envelope that has them, until someone looks.
---A table's change says whether the row existed before it.
---@alias neap.streams.Push fun(value: any, key: any, time: integer, headers: neap.streams.Headers, existed?: boolean)
---@alias neap.streams.Headers neap.Envelope|{ name: string, value: string? }[]|nil

---@param timestamp integer
---@param headers neap.streams.Headers
---@return neap.Meta
local function new_meta(timestamp, headers)
  if type(headers) == "userdata" then
    return { timestamp = timestamp, headers = (headers --[[@as neap.Envelope]]).headers }
  end
  return { timestamp = timestamp, headers = headers --[[@as table?]] or {} }
end

---A new list of the headers, and then one more.
---@param headers neap.streams.Headers
---@param header { name: string, value: string }
---@return table[]
function functions.with_header(headers, header)
  local list = type(headers) == "userdata" and (headers --[[@as neap.Envelope]]).headers or headers or {}
  list = table.move(list --[[@as table]], 1, #list, 1, {})
  list[#list + 1] = header
  return list
end

---Headers as plain data, or nil if there are none.
---@param headers neap.streams.Headers
---@return table[]?
function functions.headers_to_keep(headers)
  local list = type(headers) == "userdata" and (headers --[[@as neap.Envelope]]).headers or headers
  return list and list[1] and list --[[@as table]] or nil
end

---Passes on what a function made of a value. Nil drops the message, unless that was a tombstone.
---@param push neap.streams.Push
---@param result any
---@param value any
---@param key any
---@param time integer
---@param headers neap.streams.Headers
function functions.pass_on(push, result, value, key, time, headers)
  if result == TOMBSTONE then return push(nil, key, time, headers) end
  if result ~= nil or value == nil then return push(result, key, time, headers) end
end

---How many arguments a function or an object can see.
---@param given any
---@return integer
function functions.arity(given)
  local is_object = type(given) == "table"
  local info = debug.getinfo(is_object and given.apply or given, "u")
  return info.isvararg and math.maxinteger or info.nparams - (is_object and 1 or 0)
end

---@param given any
---@return boolean
function functions.has_on_timer(given)
  return type(given) == "table" and type(given.on_timer) == "function"
end

---Turns a function or an object into a function. Most take no `meta`, and then none is built.
---@param given any
---@param meta_position integer? # which of its arguments `meta` is
---@return function fn
---@return false|fun(timestamp: integer, headers: neap.streams.Headers): neap.Meta new_meta
function functions.adapt(given, meta_position)
  local apply = type(given) == "table" and given.apply
  local fn = apply and function(...) return apply(given, ...) end or given
  return fn, meta_position ~= nil and functions.arity(given) >= meta_position and new_meta
end

---Closes objects from last to first, all of them even if some raise.
---@param objects table[]
---@return boolean ok
---@return any first_error
function functions.close(objects)
  local all_ok, first_error = true, nil
  for i = #objects, 1, -1 do
    if objects[i].close then
      local ok, problem = pcall(objects[i].close, objects[i])
      if all_ok and not ok then all_ok, first_error = false, problem end
    end
  end
  return all_ok, first_error
end

---Initialises each object once, in graph order. If one raises, those before it are closed.
---@param nodes neap.streams.Node[]
---@param context_of fun(node: neap.streams.Node): neap.Context
---@return table[] objects
function functions.init(nodes, context_of)
  local objects, seen, finished = {}, {}, false
  -- Unlike pcall, this leaves the error its traceback.
  local _ <close> = setmetatable({}, {
    __close = function()
      if not finished then functions.close(objects) end
    end,
  })
  for _, node in ipairs(nodes) do
    for _, object in ipairs(node.functions) do
      if type(object) == "table" and not seen[object] then
        seen[object] = true
        if object.init then object:init(context_of(node)) end
        objects[#objects + 1] = object
      end
    end
  end
  finished = true
  return objects
end

return functions
