-- What passes through each operator: the graph for the plan, and each task's counts.
local metrics = {}

---@param nodes neap.streams.Node[]
---@return table[]
function metrics.describe(nodes)
  local operators = {}
  for i, node in ipairs(nodes) do
    operators[i] = { kind = node.kind, where = node.where }
  end
  return operators
end

---@param nodes neap.streams.Node[]
---@param run neap.streams.Run
---@return fun(node: neap.streams.Node, push: neap.streams.Push): neap.streams.Push
function metrics.open(nodes, run)
  local counts = {}
  for _, node in ipairs(nodes) do
    counts[node.index] = 0
  end
  run.counts = counts
  return function(node, push)
    local index = node.index
    return function(a, b, c, d, e)
      counts[index] = counts[index] + 1
      return push(a, b, c, d, e)
    end
  end
end

return metrics
