-- A task's view of a remote table: the user's module, behind a cache if the job asks for one.

local native = require "neap.native"
local now_ms = native.wall_ms
local array_metatable = getmetatable(native.json.array {})

---Entries form a ring, in which the cache's `ends` stands between the newest and the oldest.
---@class neap.CacheEntry
---@field key any
---@field row any
---@field fetched_ms integer
---@field newer neap.CacheEntry
---@field older neap.CacheEntry

local remote_table = {}

---Copies plain tables, so that a script which changes a row does not change the cache.
---@param value any
---@param copies? table<table, table>
---@return any
local function copy(value, copies)
  if type(value) ~= "table" then
    return value
  end
  local metatable = getmetatable(value)
  if metatable ~= nil and metatable ~= array_metatable then
    return value
  end
  copies = copies or {}
  if not copies[value] then
    local result = metatable and native.json.array {} or {}
    copies[value] = result
    for key, item in next, value do
      result[key] = copy(item, copies)
    end
  end
  return copies[value]
end

---@param fetch fun(key: any): any
---@param size integer
---@param ttl_ms integer # 0 for no expiry
---@return fun(key: any): any
local function cached(fetch, size, ttl_ms)
  local entries, count = {}, 0
  local ends = {}
  ends.newer, ends.older = ends, ends

  ---@param entry neap.CacheEntry
  local function unlink(entry)
    entry.newer.older, entry.older.newer = entry.older, entry.newer
  end

  ---@param entry neap.CacheEntry
  local function link_as_newest(entry)
    entry.newer, entry.older = ends, ends.older
    ends.older.newer, ends.older = entry, entry
  end

  ---@param entry neap.CacheEntry?
  local function drop(entry)
    if entry then
      unlink(entry)
      entries[entry.key], count = nil, count - 1
    end
  end

  return function(key)
    local entry = entries[key]
    if entry and (ttl_ms == 0 or now_ms() - entry.fetched_ms < ttl_ms) then
      unlink(entry)
      link_as_newest(entry)
      return copy(entry.row)
    end

    local row = fetch(key)
    drop(entries[key])
    -- A missing row may appear at any moment, and a table as a key could never be matched again.
    if row ~= nil and type(key) ~= "table" then
      drop(count >= size and ends.newer or nil)
      entry = { key = key, row = copy(row), fetched_ms = now_ms(), newer = ends, older = ends }
      entries[key], count = entry, count + 1
      link_as_newest(entry)
    end
    return row
  end
end

---Starts the module for one task.
---@param module neap.RemoteTableModule
---@param context neap.Context
---@param cache_size integer # 0 for no cache
---@param cache_ttl_ms integer
---@return fun(key: any): any get
---@return fun() close
function remote_table.start(module, context, cache_size, cache_ttl_ms)
  local instance = setmetatable({}, { __index = module })

  local function fetch(key)
    return (module.get(instance, key))
  end

  local function close()
    if module.close then
      module.close(instance)
    end
  end

  local get = cache_size > 0 and cached(fetch, cache_size, cache_ttl_ms) or fetch
  if module.init then
    module.init(instance, context)
  end
  return get, close
end

return remote_table
