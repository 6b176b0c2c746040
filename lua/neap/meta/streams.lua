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

---@class neap.LatenessOptions
---@field grace_ms? integer # how far behind the watermark a message may be; by default the bound, or twice the disorder
---@field idle_ms? integer # a partition that is silent for this long is no longer waited for; a minute by default
---@field late? string|false # the output for messages that come too late; default "__late"

---A pair has `left - before_ms <= right <= left + after_ms`. Give both, or `ttl_ms`.
---@class neap.JoinOptions: neap.LatenessOptions
---@field before_ms? number # `math.huge` for no bound
---@field after_ms? number # likewise
---@field ttl_ms? integer # the times differ by less than this, either way

---@alias neap.JoinFunction (fun(left: any, right: any, key: any, meta: neap.Meta): any)|neap.FunctionObject

---Gives a result for every pair of messages with one key whose times are within the bound. A nil result is dropped.
---@param id string
---@param other neap.Stream
---@param fn neap.JoinFunction
---@param options neap.JoinOptions
---@return neap.Stream
function Stream:join(id, other, fn, options) end

---As `join`, and calls `fn` with a nil `right` for a message that can no longer get a partner.
---@param id string
---@param other neap.Stream
---@param fn neap.JoinFunction
---@param options neap.JoinOptions
---@return neap.Stream
function Stream:left_join(id, other, fn, options) end

---As `left_join`, for the messages of both sides.
---@param id string
---@param other neap.Stream
---@param fn neap.JoinFunction
---@param options neap.JoinOptions
---@return neap.Stream
function Stream:outer_join(id, other, fn, options) end

---@class neap.JoinTableOptions
---@field key? neap.StreamFunction # the key to look up in a global or remote table, in place of the message's
---@field as_of? "now" # the present row, whatever the message's time
---@field grace_ms? integer # how long a graph's table keeps versions behind the watermark; a day by default

---Joins each message with its key's row as of its time, or nil. The result is treated as `map`'s is.
---@param rows string|neap.GraphTable # the id of one of the job's tables, or a table of this graph
---@param fn (fun(value: any, row: any, key: any, meta: neap.Meta): any)|neap.FunctionObject
---@param options? neap.JoinTableOptions
---@return neap.Stream
function Stream:join_table(rows, fn, options) end

---@class neap.DeduplicateOptions: neap.LatenessOptions
---@field within_ms integer

---Drops a message if one with its id has passed whose event time is at most `within_ms` away.
---@param id string
---@param id_fn neap.StreamFunction
---@param options neap.DeduplicateOptions
---@return neap.Stream
function Stream:deduplicate(id, id_fn, options) end

---Passes a message on. The key is by default that of the message or timer in hand; a nil value is a tombstone.
---@alias neap.Emit fun(value: any, key?: any)

---In its `init`, `context.task.scheduler` sets durable timers that reach its `on_timer`.
---@class neap.Processor
---@field apply fun(self: any, value: any, key: any, emit: neap.Emit, meta: neap.Meta)
---@field on_timer? fun(self: any, key: any, emit: neap.Emit, meta: neap.Meta)
---@field init? fun(self: any, context: neap.Context)
---@field close? fun(self: any)

---@param id string # its timers are kept under it
---@param object neap.Processor
---@param options? { keeps_key?: boolean } # a promise that lets a keyed operator follow with no `partition_by`
---@return neap.Stream
function Stream:process(id, object, options) end

---@alias neap.Initial (fun(): any)|neap.FunctionObject
---@alias neap.Fold (fun(accumulator: any, value: any, key: any, meta: neap.Meta): any)|neap.FunctionObject

---A table of each key's accumulator, which must be plain data. `neap.TOMBSTONE` from `fold` deletes the row.
---@param id string
---@param initial neap.Initial
---@param fold neap.Fold
---@return neap.GraphTable
function Stream:aggregate(id, initial, fold) end

---@param id string
---@return neap.GraphTable
function Stream:count(id) end

---As `aggregate`, with a key's first value for its accumulator.
---@param id string
---@param fn neap.Fold
---@return neap.GraphTable
function Stream:reduce(id, fn) end

---@class neap.TopOptions
---@field ties? boolean # also keep the values whose score is that of the nth

---A table of lists: each key's `n` values with the highest scores, best first.
---@param id string
---@param n integer # up to 10,000
---@param score_fn neap.StreamFunction # gives a number, a string, or a list of those to compare in turn
---@param options? neap.TopOptions
---@return neap.GraphTable
function Stream:top(id, n, score_fn, options) end

---A table of each key's last value. A tombstone deletes the row.
---@param id string
---@return neap.GraphTable
function Stream:to_table(id) end

---A value for each key, which changes.
---@class neap.GraphTable
local GraphTable = {}

---Its changes, with a tombstone for a delete.
---@return neap.Stream
function GraphTable:to_stream() end

---Sends its changes.
---@param output string
function GraphTable:send_to(output) end

---A row for which `fn` gives nil is deleted. It is not called for a delete, and is called again for each lookup.
---@param fn neap.StreamFunction
---@return neap.GraphTable
function GraphTable:map(fn) end

---A row that stops passing is deleted.
---@param fn neap.StreamFunction
---@return neap.GraphTable
function GraphTable:filter(fn) end

---@class neap.TableJoinOptions
---@field key? neap.StreamFunction # gives a left row's foreign key, which is the key of a right row

---Has a row where both tables do, and `fn` does not give nil.
---@param id string
---@param other neap.GraphTable
---@param fn neap.JoinFunction
---@param options? neap.TableJoinOptions
---@return neap.GraphTable
function GraphTable:join(id, other, fn, options) end

---Has a row where this table does; `right` may be nil.
---@param id string
---@param other neap.GraphTable
---@param fn neap.JoinFunction
---@param options? neap.TableJoinOptions
---@return neap.GraphTable
function GraphTable:left_join(id, other, fn, options) end

---Has a row where either table does.
---@param id string
---@param other neap.GraphTable
---@param fn neap.JoinFunction
---@return neap.GraphTable
function GraphTable:outer_join(id, other, fn) end

---Groups the rows by a new key, through an internal topic. A row whose new key is nil is in no group.
---@param id string
---@param key_fn neap.StreamFunction
---@param serdes? { key?: string } # "string" by default
---@return neap.GroupedTable
function GraphTable:group_by(id, key_fn, serdes) end

---@class neap.GroupedTable
local GroupedTable = {}

---When a row changes, its old value is subtracted before its new one is added.
---@param initial neap.Initial
---@param add neap.Fold
---@param subtract neap.Fold
---@return neap.GraphTable
function GroupedTable:aggregate(initial, add, subtract) end

---@return neap.GraphTable
function GroupedTable:count() end

---@class neap.WindowOptions
---@field time? "event"|"processing" # "event" by default
---@field grace_ms? integer # how long after its end a window stays open; by default, twice the disorder so far
---@field idle_ms? integer # stop waiting for what has been silent this long, and close all windows if everything has
---@field late? string|false # the output for messages whose windows have closed; default "__late"
---@field emit? "final"|"updates" # with "updates", a pane is also sent after each message

---From `neap.tumbling`, `neap.hopping`, `neap.sliding`, `neap.session` or `neap.calendar`.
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
---@field end_ms integer # exclusive, but for a sliding window
---@field value any
---@field final? boolean # under `emit = "updates"`: whether this is the window's last

---Gives a stream of `neap.Pane`, one for each key when its window closes. The accumulator must be plain data.
---@param initial neap.Initial
---@param fold neap.Fold
---@param merge? (fun(earlier: any, later: any, key: any): any)|neap.FunctionObject # sessions need it
---@return neap.Stream
function WindowedStream:aggregate(initial, fold, merge) end

---@return neap.Stream
function WindowedStream:count() end

---@param fn neap.Fold # for sessions it also merges
---@return neap.Stream
function WindowedStream:reduce(fn) end

---A pane's value is a list, as in a stream's `top`.
---@param n integer
---@param score_fn neap.StreamFunction
---@param options? neap.TopOptions
---@return neap.Stream
function WindowedStream:top(n, score_fn, options) end
