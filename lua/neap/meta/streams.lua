---@meta

---What a `streams` module's function is given. It must build the same graph each time it runs.
---@class neap.Graph
local Graph = {}

---@class neap.InputOptions
---@field timestamp? neap.StreamFunction # gives a message's event time, in place of the input's `time`
---@field time_unit? neap.TimeUnit # of a number that it gives

---@param id string # one of the job's inputs
---@param options? neap.InputOptions
---@return neap.Stream
function Graph:input(id, options) end

---@class neap.Meta
---@field timestamp integer # event time, in ms
---@field headers { name: string, value: string? }[]

---Stands in for any function of a graph. Objects are initialised in graph order, and closed in reverse.
---@class neap.FunctionObject
---@field apply fun(self: any, ...: any): any
---@field init? fun(self: any, context: neap.Context)
---@field close? fun(self: any)

---A tombstone's value is nil.
---@alias neap.StreamFunction (fun(value: any, key: any, meta: neap.Meta): any)|neap.FunctionObject

---Messages on their way through a graph. Several operators may follow one stream.
---@class neap.Stream
local Stream = {}

---Replaces each value and keeps its key. A nil result is dropped, unless the value was nil too: a tombstone goes on.
---`neap.TOMBSTONE` makes one.
---@param fn neap.StreamFunction
---@return neap.Stream
function Stream:map(fn) end

---Replaces each value with those of the list that `fn` returns.
---@param fn neap.StreamFunction
---@return neap.Stream
function Stream:flat_map(fn) end

---@param fn neap.StreamFunction
---@return neap.Stream
function Stream:filter(fn) end

---@param ... neap.Stream
---@return neap.Stream
function Stream:merge(...) end

---Sends each message with its key, timestamp and headers.
---@param output string
function Stream:send_to(output) end

---@param fn fun(value: any, key: any, collector: neap.Collector, coordinator: neap.Coordinator)|neap.FunctionObject
function Stream:sink(fn) end

---Gives each message a new key, and moves it to the task that owns that key, through an internal topic.
---@param id string
---@param key_fn neap.StreamFunction
---@param serdes? { key?: string, value?: string } # by default "string", and any plain data unchanged
---@return neap.Stream
function Stream:partition_by(id, key_fn, serdes) end

---@class neap.JoinOptions
---@field ttl_ms integer # two messages match if their timestamps differ by less than this
---@field grace_ms? integer # how far behind the watermark a message is still sure to find its match; default ttl_ms
---@field idle_ms? integer # a side that is silent for this long no longer keeps the other's messages from expiring
---@field late? string|false # the output for messages that come too late to match; default "__late"

---Joins each message with the latest one of the same key from the other side. A nil result is dropped.
---@param id string
---@param other neap.Stream
---@param fn (fun(left: any, right: any, key: any): any)|neap.FunctionObject
---@param options neap.JoinOptions
---@return neap.Stream
function Stream:join(id, other, fn, options) end

---Joins each message with its key's row as of its time, or nil. The result is treated as `map`'s is.
---@param table_id string
---@param fn (fun(value: any, row: any, key: any): any)|neap.FunctionObject
---@return neap.Stream
function Stream:join_table(table_id, fn) end

---@class neap.WindowOptions
---@field time? "event"|"processing" # "event" by default
---@field grace_ms? integer # how long after its end a window stays open; by default, twice the disorder so far
---@field idle_ms? integer # stop waiting for what has been silent this long, and close all windows if everything has
---@field late? string|false # the output for messages whose windows have closed; default "__late"

---From `neap.tumbling`, `neap.hopping` or `neap.session`.
---@class neap.WindowSpec

---@param id string # the state is kept under it
---@param spec neap.WindowSpec
---@return neap.WindowedStream
function Stream:window(id, spec) end

---@class neap.WindowedStream
local WindowedStream = {}

---One key's result for one window.
---@class neap.Pane
---@field start_ms integer # inclusive
---@field end_ms integer # exclusive
---@field value any

---Gives a stream of `neap.Pane`, one for each key when its window closes. The accumulator must be plain data.
---@param initial (fun(): any)|neap.FunctionObject
---@param fold (fun(accumulator: any, value: any, key: any): any)|neap.FunctionObject
---@param merge? (fun(earlier: any, later: any, key: any): any)|neap.FunctionObject # sessions need it
---@return neap.Stream
function WindowedStream:aggregate(initial, fold, merge) end
