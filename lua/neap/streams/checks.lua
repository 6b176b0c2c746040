-- Checks of what a script passes while it builds a graph. Each gives the problem as text, and the caller says where.
local native = require "neap.native"

local checks = {}

-- Sums of a few times and durations of this size cannot overflow.
checks.TIME_LIMIT_MS = 1 << 60

---@param value any
---@return string
function checks.show(value)
  if type(value) == "string" then
    return "'" .. (#value > 60 and value:sub(1, 60) .. "..." or value) .. "'"
  end
  local is_plain = value == nil or type(value) == "number" or type(value) == "boolean"
  return is_plain and tostring(value) or "a " .. type(value)
end

---The same for a value that may come from a message, which the log of a job on Kafka leaves out.
---@param value any
---@return string
function checks.show_private(value)
  local is_data = type(value) == "string" or type(value) == "number"
  return is_data and native.private(checks.show(value)) or checks.show(value)
end

---The keys of a table, sorted, for an error message.
---@param map any
---@return string
function checks.names(map)
  local names = {}
  for name in pairs(type(map) == "table" and map or {}) do
    names[#names + 1] = tostring(name)
  end
  table.sort(names)
  return #names > 0 and table.concat(names, ", ") or "none"
end

---@param options any
---@param known table<string, true>
---@return string? problem
function checks.options(options, known)
  if options ~= nil and type(options) ~= "table" then
    return "the options must be a table, not " .. checks.show(options)
  end
  for name in pairs(options or {}) do
    if not known[name] then
      return ("unknown option %s (known: %s)"):format(checks.show(name), checks.names(known))
    end
  end
end

---@param name string
---@param value any
---@param least integer
---@return string? problem
function checks.duration(name, value, least)
  local whole = type(value) == "number" and math.tointeger(value)
  if not whole or whole < least or whole > checks.TIME_LIMIT_MS then
    return ("%s must be a whole number of milliseconds, at least %d, not %s"):format(name, least, checks.show(value))
  end
end

---The problem with the options that windows and joins share.
---@param options table
---@return string? problem
function checks.patience(options)
  return options.grace_ms ~= nil and checks.duration("grace_ms", options.grace_ms, 0)
    or options.idle_ms ~= nil and checks.duration("idle_ms", options.idle_ms, 1)
    or options.late and type(options.late) ~= "string"
      and "late must be the id of an output, or false, not " .. checks.show(options.late)
    or nil
end

return checks
