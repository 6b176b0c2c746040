-- Judges a spec's arguments. Its errors point at the spec's line, however deep in the harness they arise.
local list_keys = require("neap.streams.checks").names

local check = {}

---@return integer # the stack level, as this function's caller counts, of the nearest code outside the harness
function check.caller_level()
  local level = 1
  while true do
    local frame = debug.getinfo(level + 1, "S")
    if not frame or not (frame.what == "C" or frame.source:find "neap/testing/?%a*%.lua$") then return level end
    level = level + 1
  end
end

---@param format string
---@param ... any
function check.fail(format, ...)
  error(format:format(...), check.caller_level())
end

---@generic T
---@param known table<any, T>
---@param name any
---@param what string
---@return T
function check.find(known, name, what)
  local found = known[name]
  if found == nil then check.fail("unknown %s '%s' (known: %s)", what, name, list_keys(known)) end
  return found
end

---@param value any
---@param types string # names of Lua types or "integer", with spaces between them
---@param what string
function check.type(value, types, what)
  local whole = type(value) == "number" and math.tointeger(value)
  if types:find(type(value), 1, true) or (whole and types:find "integer") then return end
  local expected = types:gsub(" nil", ""):gsub(" ", " or ")
  check.fail("%s: expected %s, got %s", what, expected, type(value) == "number" and value or type(value))
end

---@param value any
---@param lowest integer
---@param highest integer
---@param what string
---@return integer
function check.range(value, lowest, highest, what)
  check.type(value, "integer", what)
  if value < lowest then check.fail("%s must be at least %d, not %d", what, lowest, value) end
  if value > highest then check.fail("%s must be at most %d, not %d", what, highest, value) end
  return value | 0
end

---@param options any
---@param known table<any, string> # each option's types
---@return table
function check.options(options, known)
  check.type(options, "table nil", "options")
  for name, value in pairs(options or {}) do
    check.type(value, check.find(known, name, "option"), ("option '%s'"):format(name))
  end
  return options or {}
end

return check
