-- Runs a script's build function, which adds operators by calling methods on handles.
local checks = require "neap.streams.checks"
local Draft = require "neap.streams.draft"
local Node = require "neap.streams.node"
local stream_methods = require "neap.streams.stream_methods"
local table_methods = require "neap.streams.table_methods"

local graph = {}

-- The methods of these handles complete the operator that gave them.
local UNFINISHED = { window = true, ["grouped table"] = true }

---@param draft neap.streams.Draft
---@param what neap.streams.HandleKind
---@param parent neap.streams.Node?
---@return any
local function new_handle(draft, what, parent)
  local methods = stream_methods[what] or table_methods[what]

  -- The line is taken when a method is looked up. By the time it is called, Lua may report the first line of a
  -- chain of calls, or nothing at all for a tail call.
  local function look_up(handle, name)
    local caller = debug.getinfo(2, "Sl")
    local where = ("%s:%d"):format(caller.short_src, caller.currentline)
    if not methods[name] then
      error(("%s: a %s has no method %s; it has: %s"):format(where, what, checks.show(name), checks.names(methods)), 0)
    end
    return function(self, ...)
      local is_new = not UNFINISHED[what] and name ~= "to_stream"
      local node = UNFINISHED[what] and parent or Node.new(name, where)
      node:refuse(self ~= handle and ("call it with a colon, as in %s:%s(...)"):format(what:match "%w+", name))
      node:refuse(draft.is_built and "the graph cannot change once the function that builds it has returned")
      if is_new then
        node.parents[1] = parent
        node:set_operator(name)
      end
      local gives = methods[name](draft, node, ...)
      if is_new then draft:add(node) end
      return gives and new_handle(draft, gives, is_new and node or parent)
    end
  end

  local handle = setmetatable({}, { __index = look_up })
  draft.handles[handle] = { what = what, node = parent }
  return handle
end

---@param build fun(graph: neap.Graph)
---@param descriptor table
---@return neap.streams.Node[] # in the order built, so each comes after all its parents
function graph.build(build, descriptor)
  local draft = Draft.new(descriptor)
  build(new_handle(draft, "graph"))
  draft.is_built = true
  for _, node in ipairs(draft.nodes) do
    node:refuse(not node.settings.fold
      and (node.operator == "window" and "it needs :aggregate(initial, fold), :count() or :reduce(fn)"
        or node.operator == "group" and "it needs :aggregate(initial, add, subtract) or :count()"))
  end
  return draft.nodes
end

---Raises at the first operator in which a task's graph is not the planned one.
---@param nodes neap.streams.Node[]
---@param planned neap.streams.Node[]
function graph.expect_same(nodes, planned)
  for i = 1, math.max(#nodes, #planned) do
    local now, before = nodes[i] and nodes[i]:signature(), planned[i] and planned[i]:signature()
    if now ~= before then
      (nodes[i] or planned[i]):refuse(
        ("the graph differs between runs: operator %d was %s in the plan, and is %s in this task. "
          .. "The function must build the same graph each time"):format(i, before or "absent", now or "absent"))
    end
  end
end

return graph
