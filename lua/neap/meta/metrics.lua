---@meta

---@alias neap.Labels table<string, string|number|boolean>

---The same name and labels give the same metric, also after a reload.
---@class neap.Metrics
local Metrics = {}

---@param name string
---@param labels? neap.Labels
---@return neap.Counter
function Metrics:counter(name, labels) end

---@param name string
---@param labels? neap.Labels
---@return neap.Gauge
function Metrics:gauge(name, labels) end

---@param name string
---@param labels? neap.Labels
---@return neap.Histogram
function Metrics:histogram(name, labels) end

---@class neap.Counter
local Counter = {}

---@param amount? number # not negative; default 1
function Counter:inc(amount) end

---@return number
function Counter:value() end

---@class neap.Gauge
local Gauge = {}

---@param value number
function Gauge:set(value) end

---@return number
function Gauge:value() end

---@class neap.Histogram
local Histogram = {}

---@param observation number
function Histogram:observe(observation) end

---@return number # the sum of the observations
function Histogram:value() end

---@return integer
function Histogram:count() end
