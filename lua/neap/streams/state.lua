-- The one ordered store that all of a task's operators share, with keys of any length.
--
-- A key is the version that its layout dates from, the operator's id with its length, a letter for the kind of entry,
-- and then what the operator puts there. Keys too long for the store are cut short and given a hash, and the entry
-- then holds a map from each cut-off tail to its value, so keys whose hashes collide stay apart.
local neap = require "neap"
local letters = require "neap.streams.letters"

local VERSION, KEY_VERSION = 2, 1
local KEY_LIMIT = 508
local KEPT = KEY_LIMIT - 8

---@class neap.streams.State
---@field store neap.Store
local State = { KEY_LIMIT = KEY_LIMIT }
State.__index = State

---@param context neap.Context
---@return neap.streams.State
function State.open(context)
  local store = context.task:store "__operators"
  for key in store:range(string.char(VERSION + 1), nil) do -- luacheck: ignore 512
    error(("the operators' state has format %d, and this Neap reads up to %d; upgrade Neap, or set a new job.id")
      :format(string.byte(key --[[@as string]]), VERSION), 0)
  end
  -- This entry makes an older Neap refuse the state. Format 1 also held the inputs' watermarks.
  if not store:get(string.char(VERSION)) then
    for key in store:prefix(State.prefix("", letters.INPUTS)) do store:delete(key) end
    store:put(string.char(VERSION), true)
  end
  return setmetatable({ store = store }, State)
end

---@param id string
---@param letter string
---@return string
function State.prefix(id, letter)
  return string.pack("Bs1c1", KEY_VERSION, id, letter)
end

---The keys of that kind of entry lie between these.
---@param id string
---@param letter string
---@return string prefix
---@return string beyond
function State.bounds(id, letter)
  return State.prefix(id, letter), State.prefix(id, string.char(letter:byte() + 1))
end

---Eight bytes that order as the integers do.
---@param time integer
---@return string
function State.pack_time(time)
  return string.pack(">i8", time ~ math.mininteger)
end

---@param bytes string
---@param position integer
---@return integer
function State.unpack_time(bytes, position)
  return string.unpack(">i8", bytes, position) ~ math.mininteger
end

---A message's key as bytes that keep its type.
---@param key any
---@return string
function State.pack_key(key)
  if type(key) == "string" then return "s" .. key end
  if key == nil then return "0" end
  local whole = type(key) == "number" and math.tointeger(key)
  return whole and "i" .. State.pack_time(whole) or "j" .. neap.json.encode(key)
end

---@param bytes string # a packed key runs to their end
---@param position integer
---@return any
function State.unpack_key(bytes, position)
  local tag = bytes:sub(position, position)
  if tag == "s" then return bytes:sub(position + 1) end
  if tag == "i" then return State.unpack_time(bytes, position + 1) end
  if tag == "j" then return neap.json.decode(bytes:sub(position + 1)) end
end

---Eight bytes of FNV-1a.
---@param bytes string
---@return string
function State.hash(bytes)
  local hash, byte = 0xcbf29ce484222325, string.byte
  for i = 1, #bytes do
    hash = (hash ~ byte(bytes, i)) * 0x100000001b3
  end
  return string.pack(">i8", hash)
end

---@param key string
---@return string shortened
---@return string tail
local function split(key)
  local tail = key:sub(KEPT + 1)
  return key:sub(1, KEPT) .. State.hash(tail), tail
end

---@param key string
---@return any
function State:get(key)
  if #key < KEY_LIMIT then return self.store:get(key) end
  local shortened, tail = split(key)
  return (self.store:get(shortened) or {})[tail]
end

---@param key string
---@param value any # nil deletes
function State:set(key, value)
  if #key >= KEY_LIMIT then
    local shortened, tail = split(key)
    local tails = self.store:get(shortened) or {}
    tails[tail] = value
    key, value = shortened, next(tails) and tails
  end
  if value == nil then return self.store:delete(key) end
  return self.store:put(key, value)
end

---Keys are in order as far as their first 500 bytes. Writing meanwhile is safe.
---@param from string
---@param to string
---@return fun(): string?, any
function State:range(from, to)
  local step = self.store:range(#from < KEY_LIMIT and from or split(from), to)
  local head, tails = "", {}
  return function()
    if next(tails) == nil then
      local key, value = step()
      ---@cast key string?
      if not key or #key < KEY_LIMIT then return key, value end
      head, tails = key:sub(1, KEPT), value
    end
    local tail, value = next(tails)
    ---@cast tail string
    tails[tail] = nil
    return head .. tail, value
  end
end

return State
