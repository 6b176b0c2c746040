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
---one has only `get`. A topic's table gives its rows as they were at the time of the message in hand.
---@class neap.Table: neap.Store
local Table = {}

---@class neap.LookupOptions
---@field as_of? "now"|number # the newest row; or, in a topic's table, the row at this time in ms

---@param key any
---@param options? neap.LookupOptions
---@return any # nil, or a copy that may be changed freely
function Table:get(key, options) end

---@param from? any # inclusive; nil for the first key
---@param to? any # exclusive; nil for no end
---@param options? neap.LookupOptions
---@return fun(): any, any
function Table:range(from, to, options) end

---@param prefix string
---@param options? neap.LookupOptions
---@return fun(): string, any
function Table:prefix(prefix, options) end

---@param options? neap.LookupOptions
---@return fun(): any, any
function Table:all(options) end
