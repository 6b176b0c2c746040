---@meta

---"string", "json", "msgpack", "integer" (8 bytes, big-endian), or the name of a `neap.Serde` module.
---@alias neap.SerdeName "string"|"json"|"msgpack"|"integer"|string

---For `neap.avro`, `neap.protobuf` and `neap.json_schema`.
---@class neap.SchemaOptions
---@field schema? string # a file beside the job; default: an input reads with the writer's, an output writes the latest
---@field message? string # Protobuf: the full name; default: the file's first
---@field subject? "topic"|"record"|"topic-record"|string # a strategy or a name; default "topic"
---@field register? boolean # add `schema` to a subject that lacks it; default: only under --create-topics
---@field registry? boolean # false for bare bytes, with no id

---@class neap.SchemaSerde: neap.SchemaOptions
---@field format "avro"|"protobuf"|"json_schema"

---@alias neap.StreamSerde neap.SerdeName|neap.SchemaSerde

---A job, as plain data. Modules are named by strings, and found beside the job file.
---@class neap.Descriptor
---@field name string
---@field task? string # a `neap.Task` module; give this or `streams`
---@field streams? string # a module that returns `function(graph)`
---@field inputs table<string, neap.InputSpec>
---@field outputs? table<string, neap.OutputSpec>
---@field stores? table<string, neap.StoreSpec>
---@field tables? table<string, neap.TableSpec>
---@field config? table<string, string|number|boolean|(string|number|boolean)[]>
---@field container_context? string # a `neap.ContainerContextFactory` module
---@field task_context? string # a `neap.TaskContextFactory` module

---@alias neap.TimeUnit "s"|"ms"|"us"|"ns"

---@class neap.InputSpec
---@field topic? string # default: the stream's id
---@field key? neap.StreamSerde # default "string"
---@field value? neap.StreamSerde # default "json"
---@field time? string # a dotted path to the value's event time: RFC 3339 text, or a number
---@field time_unit? neap.TimeUnit # of that number; default "ms", refusing what looks like another unit
---@field unwrap? "debezium" # a change event stands for its row or a tombstone, and its key for the primary key
---@field idle_ms? integer # nothing is delayed for longer, so in a silence the watermark follows the clock
---@field offset_default? "oldest"|"upcoming" # where to start with no checkpoint; default "oldest"
---@field on_offset_gap? "fail"|"oldest"|"upcoming" # when the checkpoint has left the log; default "fail"
---@field priority? integer # a higher input is served first; default 0
---@field bootstrap? boolean # read up to its head before any other input

---@class neap.OutputSpec
---@field topic? string|false # default: the stream's id; false if every send names its topic
---@field key? neap.StreamSerde # default "string"
---@field value? neap.StreamSerde # default "json"

---@class neap.StoreSpec
---@field key? "string"|"integer" # default "string"
---@field value? neap.SerdeName # default "msgpack"
---@field ttl_ms? integer # an entry expires this long after its last put
---@field ttl_time? "event"|"processing" # what `ttl_ms` runs on; default "processing", the clock

---Give one of `topic`, `store` and `module`.
---@class neap.TableSpec
---@field topic? string # read-only, read from the task's partition of this topic
---@field global? boolean # with `topic`: read from every partition
---@field key? neap.StreamSerde # with `topic`; default "string"
---@field value? neap.StreamSerde # with `topic`; default "json"
---@field time? string # with `topic`: as for an input
---@field time_unit? neap.TimeUnit
---@field unwrap? "debezium"
---@field store? string # this store, as a table
---@field module? string # a `neap.RemoteTableModule`
---@field cache? { size: integer?, ttl_ms: integer? } # with `module`: rows that each task remembers

---Neither function is ever given nil.
---@class neap.Serde
---@field encode fun(value: any, topic: string, headers: neap.Header[]): string # it may change the headers
---@field decode fun(bytes: string, topic: string, headers: neap.Header[]): any
---@field init? fun(context: { job: neap.JobContext, container: neap.ContainerContext }) # once, for all tasks

---Each task gets a `self` of its own, which inherits from the module.
---@class neap.RemoteTableModule
---@field get fun(self: any, key: any): any
---@field init? fun(self: any, context: neap.Context)
---@field close? fun(self: any)

---What `create` returns may have `start(self)` and `stop(self)`.
---@class neap.ContainerContextFactory
---@field create fun(job: neap.JobContext, container: neap.ContainerContext): any

---What `create` returns may have `start(self)` and `stop(self)`.
---@class neap.TaskContextFactory
---@field create fun(job: neap.JobContext, container: neap.ContainerContext, task: neap.TaskContext, shared: any): any
