---@meta

---An ordered map that belongs to one task. Strings order by byte and integers by value. Writing during an
---iteration is safe.
---@class neap.Store
local Store = {}

---@param key any # a string of up to 480 bytes, or an integer, as the job declares
---@return any # nil, or a copy that may be changed freely
function Store:get(key) end

---@param key any
---@param value any # not nil
function Store:put(key, value) end

---@param key any
function Store:delete(key) end

---@param from? any # inclusive; nil for the first key
---@param to? any # exclusive; nil for no end
---@return fun(): any, any
function Store:range(from, to) end

---@param prefix string
---@return fun(): string, any
function Store:prefix(prefix) end

---@return fun(): any, any
function Store:all() end

---One that stands for a store has all its methods. A topic's table refuses `put` and `delete`, and a remote
---one has only `get`.
---@class neap.Table: neap.Store
