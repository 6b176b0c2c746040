-- A read-only view of one task's store. It keeps no copy, so it follows the job through reloads and restarts.
local check = require "neap.testing.check"

local StoreView = {}
StoreView.__index = StoreView
StoreView.__name = "neap.StoreView"

---@param rig_of fun(): table # raises once the job is closed
---@param store table
---@param partition integer
---@return table
function StoreView.new(rig_of, store, partition)
  return setmetatable({ rig_of = rig_of, store = store, partition = partition }, StoreView)
end

---@param view table
---@param key any
---@return string
local function key_bytes(view, key)
  local integer_keys = view.store.integer_keys
  check.type(key, integer_keys and "integer" or "string", ("a key of store '%s'"):format(view.store.id))
  return integer_keys and (">i8"):pack(key ~ math.mininteger) or key
end

---@param view table
---@param from string
---@param after boolean
---@return string? key
---@return string value
local function seek(view, from, after)
  local found, key, value = view.rig_of():seek(view.store.index, view.partition, from, after)
  if not found then check.fail("store '%s': %s", view.store.id, key) end
  return key, value
end

---@param view table
---@param bytes string
---@return any
local function decode(view, bytes)
  local decoded, value = view.rig_of():decode(view.store.value, view.store.topic, bytes)
  if not decoded then check.fail("store '%s': %s", view.store.id, value) end
  return value
end

---Lua's own `<` follows the locale.
---@param a string
---@param b string
---@return boolean
local function precedes(a, b)
  for index = 1, math.min(#a, #b) do
    if a:byte(index) ~= b:byte(index) then return a:byte(index) < b:byte(index) end
  end
  return #a < #b
end

---@param view table
---@param from string
---@param includes fun(key: string): boolean
---@return fun(): string|integer?, any
local function iterate(view, from, includes)
  local after = false
  return function()
    local key, value = seek(view, from, after)
    if not key or not includes(key) then return nil end
    from, after = key, true
    return view.store.integer_keys and (">i8"):unpack(key) ~ math.mininteger or key, decode(view, value)
  end
end

---@param key string|integer
---@return any
function StoreView:get(key)
  local wanted = key_bytes(self, key)
  local found, value = seek(self, wanted, false)
  if found ~= wanted then return nil end
  return (decode(self, value))
end

---@param from? string|integer
---@param to? string|integer
---@return fun(): string|integer?, any
function StoreView:range(from, to)
  local limit = to ~= nil and key_bytes(self, to)
  return iterate(self, from ~= nil and key_bytes(self, from) or "", function(key)
    return not limit or precedes(key, limit)
  end)
end

---@param prefix string
---@return fun(): string|integer?, any
function StoreView:prefix(prefix)
  if self.store.integer_keys then check.fail("store '%s' has integer keys: use range", self.store.id) end
  return iterate(self, key_bytes(self, prefix), function(key) return key:sub(1, #prefix) == prefix end)
end

---@return fun(): string|integer?, any
function StoreView:all()
  return self:range()
end

return StoreView
