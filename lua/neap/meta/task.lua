---@meta

---A task module has exactly one of `process` and `put`; the rest is optional. Each task gets a `self` of its own,
---which inherits from the module. A call that raises is undone.
---@class neap.Task
---@field init? fun(self: any, context: neap.Context)
---@field process? fun(self: any, envelope: neap.Envelope, collector: neap.Collector, coordinator: neap.Coordinator)
---@field put? fun(self: any, records: neap.Envelope[], collector: neap.Collector, coordinator: neap.Coordinator)
---Called every `task.window.ms`.
---@field window? fun(self: any, collector: neap.Collector, coordinator: neap.Coordinator)
---Called for a timer that was scheduled without a callback.
---@field on_timer? fun(self: any, key: string, collector: neap.Collector, coordinator: neap.Coordinator)
---Called when one input ends. `final` is false if the run only stops at the head, and a later one will go on.
---@field on_input_end? fun(self: any, stream: string, final: boolean, out: neap.Collector, control: neap.Coordinator)
---@field on_end_of_stream? fun(self: any, collector: neap.Collector, coordinator: neap.Coordinator)
---Called before each checkpoint and each stop.
---@field flush? fun(self: any)
---May return lower offsets, for records that a sink still buffers.
---@field pre_commit? fun(self: any, offsets: neap.Offset[]): neap.Offset[]?
---Called on the old code before a reload. The plain data that it returns goes to the new code's `on_reload`.
---@field on_unload? fun(self: any): any
---@field on_reload? fun(self: any, saved: any)
---@field close? fun(self: any)

---@class neap.StreamPartition
---@field stream string
---@field topic string
---@field partition integer

---@class neap.Offset: neap.StreamPartition
---@field offset integer # the next to read

---@class neap.Header
---@field name string
---@field value string?

---One input message. It is read-only, and valid for as long as it is held.
---@class neap.Envelope
---@field stream string
---@field topic string
---@field partition integer
---@field offset integer
---@field timestamp integer # the record's, in ms since 1970
---@field time integer # its event time: what the input's `time` names, or else the timestamp
---@field key any # nil if the message has none
---@field value any # decoded when first read; nil for a tombstone
---@field raw_key string?
---@field raw_value string?
---@field headers neap.Header[] # a fresh copy, in order, with any duplicates
local Envelope = {}

---@param name string
---@return string? value # of the last header with this name
function Envelope:header(name) end

---@class neap.SendOptions
---@field partition? integer # default: by the key, as Java's producer chooses
---@field timestamp? integer # default: the time of the message or the event timer in hand, or else now
---@field headers? neap.Header[]|neap.Envelope # an envelope stands for its headers
---@field topic? string # in place of the stream's own

---Sends leave only if the call that made them succeeds.
---@class neap.Collector
local Collector = {}

---Encodes the key and the value at once.
---@param stream string # one of the job's outputs
---@param key any # may be nil
---@param value any # nil is a tombstone
---@param options? neap.SendOptions
function Collector:send(stream, key, value, options) end

---Sends the message's original bytes, headers and timestamp.
---@param stream string
---@param envelope neap.Envelope
---@param options? neap.SendOptions
function Collector:forward(stream, envelope, options) end

---`neap.CURRENT_TASK` or `neap.ALL_TASKS_IN_CONTAINER`.
---@alias neap.Scope string

---Requests take effect when the call returns.
---@class neap.Coordinator
local Coordinator = {}

---Checkpoints, up to and including the current message.
---@param scope neap.Scope
function Coordinator:commit(scope) end

---For the current task this is a vote, and the container stops once all its tasks have voted. For all tasks, it
---stops before the next message.
---@param scope neap.Scope
function Coordinator:shutdown(scope) end

---Makes buffered output leave, with no checkpoint.
function Coordinator:flush_producers() end

---Hands cached store writes to the storage engine, with no checkpoint.
function Coordinator:flush_state() end

---@return boolean # whether the task has reached the head of all its inputs
function Coordinator:is_caught_up() end

---@return integer? # where the task's event time stands, in ms; nil until all its inputs have a time or are silent
function Coordinator:watermark() end

---Declares that the stream of a `partition_by` has ended for this task. The streams API calls this.
---@param stream string
function Coordinator:end_input(stream) end
