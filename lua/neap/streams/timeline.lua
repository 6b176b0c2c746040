-- Entries that lie together by name, such as a message's key, each name's in order of two integers: mostly a time,
-- and a serial number that tells equal times apart.
local State = require "neap.streams.state"

local pack, unpack, SIGN = string.pack, string.unpack, math.mininteger

-- Longer names are grouped by their hash, to keep the integers within the ordered part of an entry's key.
local GROUP_LIMIT = 254

---@class neap.streams.Timeline
---@field state neap.streams.State
---@field prefix string
local Timeline = {}
Timeline.__index = Timeline

---@param state neap.streams.State
---@param prefix string
---@return neap.streams.Timeline
function Timeline.open(state, prefix)
  return setmetatable({ state = state, prefix = prefix }, Timeline)
end

---What the keys of a name's entries start and end with.
---@param prefix string
---@param name string
---@return string group
---@return string tail
function Timeline.locate(prefix, name)
  if #name <= GROUP_LIMIT then return prefix .. pack("s1", name), "" end
  return prefix .. "\255" .. State.hash(name), name
end

local locate = Timeline.locate

---An entry's key in the state.
---@param name string
---@param time integer
---@param serial integer
---@return string
function Timeline:entry(name, time, serial)
  local group, tail = locate(self.prefix, name)
  return group .. pack(">i8i8", time ~ SIGN, serial) .. tail
end

---Iterates over a name's entries from one position on, as far as the time `last`. Writing meanwhile is safe.
---@param name string
---@param time integer
---@param serial integer
---@param last integer?
---@return fun(): integer?, integer, any, string # a time, a serial, the value and the entry's key
function Timeline:scan(name, time, serial, last)
  local group, tail = locate(self.prefix, name)
  local from = group .. pack(">i8i8", time ~ SIGN, serial)
  local to = group .. (last and pack(">i8", (last + 1) ~ SIGN) or "\255")
  local step = (tail == "" and self.state.store or self.state):range(from, to)
  return function()
    for entry, value in step do
      ---@cast entry string
      if tail == "" or entry:sub(#group + 17) == tail then
        local found_time, found_serial = unpack(">i8i8", entry, #group + 1)
        return found_time ~ SIGN, found_serial, value, entry
      end
    end
    return nil, 0, nil, ""
  end
end

return Timeline
