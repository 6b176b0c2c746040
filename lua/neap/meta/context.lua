---@meta

---What `init` receives. All of it is read-only. A task's handles raise once that task has ended.
---@class neap.Context
---@field job neap.JobContext
---@field container neap.ContainerContext
---@field task neap.TaskContext
---@field application_container any # what the `container_context` factory created; raises if there is no factory
---@field application_task any # the same for `task_context`

---@class neap.JobContext
---@field name string
---@field id string # the config key `job.id`
---@field config neap.Config

---Values are text. A getter gives the default, or nil, for a key that is not set, and raises for a value of
---another type.
---@class neap.Config
local Config = {}

---@param key string
---@param default? any
---@return string|any
function Config:get(key, default) end

---@param key string
---@param default? integer
---@return integer
function Config:get_integer(key, default) end

---@param key string
---@param default? number
---@return number
function Config:get_number(key, default) end

---@param key string
---@param default? boolean
---@return boolean
function Config:get_boolean(key, default) end

---Splits the value at commas, and trims each item.
---@param key string
---@param default? string[]
---@return string[]
function Config:get_list(key, default) end

---The keys that start with `prefix`, without it: a plain table, which also has these methods.
---@param prefix string # such as "app.db."
---@return neap.Config|table<string, string>
function Config:subset(prefix) end

---@class neap.ContainerContext
---@field metrics neap.Metrics
---@field model neap.ContainerModel

---@class neap.ContainerModel
---@field processor_id string
---@field tasks table<string, neap.TaskModel> # by name, as assigned now
local ContainerModel = {}

---@param stream string # an input
---@return integer
function ContainerModel:partition_count(stream) end

---In a bounded run, a number that says how far a task's inputs reach. The streams API compares them.
---@param partition integer
---@return integer
function ContainerModel:horizon(partition) end

---@class neap.TaskModel
---@field name string # such as "Partition 3"
---@field stream_partitions neap.StreamPartition[] # a fresh copy
---@field changelog_partition integer

---@class neap.TaskContext
---@field metrics neap.Metrics # its metrics have the label `task`
---@field model neap.TaskModel
---@field scheduler neap.Scheduler
local TaskContext = {}

---@param name string
---@return neap.Store
function TaskContext:store(name) end

---@param id string
---@return neap.Table
function TaskContext:table(id) end

---Starts an input here, whatever the checkpoint says. It raises after the task's first message.
---@param stream_partition neap.StreamPartition # from `model.stream_partitions`
---@param offset integer|"oldest"|"upcoming" # inclusive
---@return boolean applied # false during a reload
function TaskContext:set_starting_offset(stream_partition, offset) end

---@class neap.TimerOptions
---@field time? "event"|"processing" # "processing" by default

---@class neap.Scheduler
local Scheduler = {}

---Sets the timer for `key`, replacing any that it had. With a callback the timer lasts until the next reload or
---restart. Without one it is checkpointed, and arrives at `on_timer`.
---@param key string
---@param at_ms number # on the clock of `neap.now_ms`, or with `{ time = "event" }` on the watermark
---@param callback_or_options? fun(collector: neap.Collector, coordinator: neap.Coordinator)|neap.TimerOptions
function Scheduler:schedule(key, at_ms, callback_or_options) end

---@param key string
function Scheduler:delete(key) end
