---@meta neap.testing
-- luacheck: ignore 241

---Runs a job inside a spec: the real run loop, over in-memory streams and a manual clock.
---@class neap.testing
local testing = {}

---@class neap.TestSendOptions
---@field partition? integer # default: where a producer would put the key, or 0 with no key
---@field timestamp? integer # default: a made-up one, which is the job's clock
---@field offset? integer # past the end of the partition, it leaves a gap
---@field headers? { name: string, value: string? }[]|table<string, string>
---@field raw_key? string # bytes to send as they are, in place of the key
---@field raw_value? string # likewise, for the value

---@class neap.TestInput: neap.TestSendOptions
---@field key? any
---@field value? any # nil is a tombstone

---Bytes that the stream's serde cannot decode are given as they are. The last three fields are inherited, so
---`assert.are.same` does not ask for them.
---@class neap.TestOutput
---@field key any
---@field value any
---@field partition integer
---@field timestamp integer
---@field headers { name: string, value: string? }[]
---@field topic string
---@field raw_key? string
---@field raw_value? string

---A request of the job's, as its service would see it.
---@class neap.TestRequest
---@field method string
---@field url string # with its query
---@field host string # with the port, if the URL has one
---@field path string # still escaped
---@field query table<string, string|string[]> # unescaped; a repeated parameter is a list
---@field headers table<string, string> # by lower-case name
---@field body? string
---@field json? any # the body, if that is JSON
---@field timeout_ms integer
---@field now_ms integer # the job's clock

---@class neap.TestReply
---@field status? integer # default 200
---@field headers? table<string, string|integer>
---@field body? string
---@field json? any # in place of the body
---@field delay_ms? integer # on the job's clock; past the request's `timeout_ms`, it times out

---@class neap.TestRestartOptions
---@field http? fun(request: neap.TestRequest): neap.TestReply?, string? # nil and a reason is no connection; it is kept
---@field config? table<string, any> # over the job file's; kept for later restarts
---@field modules? table<string, string|false> # sources that stand in for files; "job" is the job file
---@field records? table<string, neap.TestInput[]> # by input or table, there before the job starts
---@field run_until? "never"|"end"|"caught-up" # as `neap run --until`, for this run only

---@class neap.TestOptions: neap.TestRestartOptions
---@field partitions? integer|table<string, integer> # of every topic (1), or by topic, the rest having 1
---@field now_ms? integer # default 0

---A read-only view of one task's store. While the job is not running, it shows what a restart would find.
---@class neap.StoreView
local StoreView = {}

---@param key string|integer
---@return any? value
function StoreView:get(key) end

---@param from? string|integer # inclusive
---@param to? string|integer # exclusive
---@return fun(): string|integer, any
function StoreView:range(from, to) end

---@param prefix string
---@return fun(): string, any
function StoreView:prefix(prefix) end

---@return fun(): string|integer, any
function StoreView:all() end

---A job with a Lua state of its own: only plain data crosses, by copy. Each method that changes something
---then runs the job until it is idle. An error that fails the job is raised, once, by the method that met it.
---@class neap.TestJob
local Job = {}

---While the job is not running, the record waits in its topic.
---@param stream string # an input, or a table that is read from a topic
---@param key any
---@param value any
---@param options? neap.TestSendOptions
function Job:send(stream, key, value, options) end

---Queues all the records before the job sees any, as a backlog.
---@param stream string
---@param records neap.TestInput[]
function Job:send_all(stream, records) end

---Takes the records that were flushed since the last call.
---@param stream string # an output; "__late" has the late messages of a graph's windows and joins
---@return neap.TestOutput[]
function Job:output(stream) end

---Moves the clock, stopping at each window, timer, retry and checkpoint on the way.
---@param ms integer
function Job:advance(ms) end

---@return integer
function Job:now_ms() end

---@param name string
---@param partition? integer # default 0
---@return neap.StoreView
function Job:store(name, partition) end

---@param stream string
---@param partition? integer # default 0
---@return integer? offset # the next to read
function Job:checkpoint(stream, partition) end

---The total, since the last start, over all the metrics of this name that have these labels; 0 if none has.
---@param name string
---@param labels? table<string, string|number|boolean>
---@return number
function Job:metric(name, labels) end

---Where event time stands in a task, or with no partition in the task that is furthest behind.
---@param partition? integer
---@return integer? ms # nil while there is no watermark
function Job:watermark(partition) end

---Reloads with these stand-ins over the earlier ones; false goes back to the file. They are kept only if the
---reload succeeds. This, `assign`, `stop` and `finish` move the clock for as long as they wait for calls in progress.
---@param modules? table<string, string|false>
---@return true? reloaded
---@return string? reason
function Job:reload(modules) end

---Rebalances, so that the container has exactly these tasks.
---@param partitions integer[]
function Job:assign(partitions) end

---Ends the job at once: no stop step runs, and all since the last checkpoint is forgotten.
function Job:crash() end

---Stops the job cleanly, as SIGTERM does.
function Job:stop() end

---Ends the inputs, so that the job reaches the end of the stream and stops.
function Job:finish() end

---Starts a new container from the checkpoints, after a clean stop if the job is running.
---@param options? neap.TestRestartOptions
function Job:restart(options) end

---@return boolean
function Job:is_running() end

---Runs a chunk or an expression inside the job, which may have stopped, and returns a copy of its result.
---@param source string
---@return any
function Job:eval(source) end

---Takes the entries that were logged since the last call, each as "level: message".
---@return string[]
function Job:log() end

---What `/status` would serve, with nil for null, and `ready` as `/readyz` has it.
---@return table
function Job:status() end

---Frees the job now, with no stop step. A `<close>` variable or the collector does this too.
function Job:close() end

---Starts a job, and runs it until it is idle.
---@param path? string # a job file or its folder, from the working directory or else beside the spec
---@param options? neap.TestOptions
---@return neap.TestJob
function testing.start(path, options) end

return testing
