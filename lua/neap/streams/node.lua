-- One operator of a graph, as the script declared it.
local traits = require "neap.streams.traits"

---@class neap.streams.Node
---@field kind string # the method that built it
---@field operator string # what does its work: a key of traits.lua
---@field traits neap.streams.Traits
---@field id string? # its own id, or that of its input, output or table
---@field where string # FILE:LINE
---@field index integer # its place in the order of building
---@field owner neap.streams.Node? # where one method builds several: the last of them, which stands for all
---@field parents neap.streams.Node[]
---@field children { node: neap.streams.Node, side: integer }[]
---@field functions any[] # the script's functions or objects, in the order of the method's arguments
---@field settings table<string, any> # plain values that must be the same in every task
---@field rekeyed_by neap.streams.Node? # may have changed its messages' keys since they were partitioned
---@field has_value_times boolean? # its messages' times are not all their records' timestamps
---@field table neap.streams.Node? # for a table or a lookup in one: the operator that keeps the rows
---@field views neap.streams.Node[] # of one that keeps rows: the maps and filters on them
---@field lookups neap.streams.Node[] # and the join_tables that need their versions
---@field placed_by neap.streams.Node[] # the inputs and repartitions that gave its keys their partitions
---@field time_sources neap.streams.Node[] # the nearest upstream that have a watermark of their own
---@field sources neap.streams.Node[] # the nearest inputs and repartitions upstream
---@field partners { source: neap.streams.Node, operator: neap.streams.Node }[] # an input's: where its keys meet others
---@field peers neap.streams.Node[] # its demand's `meets`, less its own sources
---@field holds boolean # it keeps results back until time has passed, so it has a watermark of its own
---@field awaits neap.streams.Node? # a parent that may yet bring something which must come before a message
---@field lead_ms integer # how far windows may have moved its messages' timestamps ahead
---@field demand neap.streams.Demand
local Node = {}
Node.__index = Node

---@param kind string
---@param where string
---@return neap.streams.Node
function Node.new(kind, where)
  local node = { kind = kind, where = where, parents = {}, children = {}, functions = {}, settings = {} }
  node.views, node.lookups = {}, {}
  return setmetatable(node, Node)
end

---@param operator string
function Node:set_operator(operator)
  self.operator, self.traits = operator, traits[operator]
end

---@return string
function Node:name()
  return type(self.id) == "string" and ("%s '%s'"):format(self.kind, self.id) or self.kind
end

---Puts the operator and the line that built it before a message.
---@param message string
---@return string
function Node:say(message)
  return ("%s: %s: %s"):format(self.where, self:name(), message)
end

---Raises, if there is a problem.
---@param problem string|false|nil
function Node:refuse(problem)
  if problem then error(self:say(problem), 0) end
end

---All that two runs of the build function must agree on.
---@return string
function Node:signature()
  local details = {}
  for name, value in pairs(self.settings) do
    details[#details + 1] = ("%s = %s"):format(name, value)
  end
  table.sort(details)
  for _, parent in ipairs(self.parents) do
    details[#details + 1] = "after operator " .. parent.index
  end
  return #details > 0 and ("%s (%s)"):format(self:name(), table.concat(details, ", ")) or self:name()
end

return Node
