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
---@param to? string # exclusive
---@param prefix? string
---@return fun(): string|integer?, any
local function iterate(view, from, to, prefix)
  local store, after = view.store, false
  return function()
    local rig = view.rig_of()
    local found, key, bytes = rig:seek(store.index, view.partition, from, after, to)
    if not found then check.fail("store '%s': %s", store.id, key) end
    if not key or prefix and key:sub(1, #prefix) ~= prefix then return nil end
    from, after = key, true
    local decoded, value = rig:exchange("decode", bytes, store.stream)
    if not decoded then check.fail("store '%s': %s", store.id, value) end
    return store.integer_keys and (">i8"):unpack(key) ~ math.mininteger or key, value
  end
end

---@param key string|integer
---@return any
function StoreView:get(key)
  local wanted = key_bytes(self, key)
  local _, value = iterate(self, wanted, wanted .. "\0")()
  return value
end

---@param from? string|integer
---@param to? string|integer
---@return fun(): string|integer?, any
function StoreView:range(from, to)
  local limit = to ~= nil and key_bytes(self, to) or nil
  return iterate(self, from ~= nil and key_bytes(self, from) or "", limit)
end

---@param prefix string
---@return fun(): string|integer?, any
function StoreView:prefix(prefix)
  if self.store.integer_keys then check.fail("store '%s' has integer keys: use range", self.store.id) end
  return iterate(self, key_bytes(self, prefix), nil, prefix)
end

---@return fun(): string|integer?, any
function StoreView:all()
  return self:range()
end

return StoreView
