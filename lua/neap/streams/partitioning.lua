-- An operator that works on keys is right only if each key comes to one task.

local partitioning = {}

---Equal keys meet only if all sources are spread over equally many partitions.
---@param node neap.streams.Node
---@param run neap.streams.Run
function partitioning.expect_equal_counts(node, run)
  local first, first_count
  for _, source in ipairs(node.sources) do
    local count = run.context.container.model:partition_count(source.id)
    if count > 0 and not first then first, first_count = source.id, count end
    if count > 0 and count ~= first_count then
      node:refuse(("its streams must have equal partition counts, but '%s' has %d and '%s' has %d; "
        .. "put partition_by before the %s, on the side with fewer")
        :format(first, first_count, source.id, count, node.kind))
    end
  end
end

---What is wrong with a message that has no key, unless all such come from a partition_by, which gathers them.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param least integer # the number of partitions from which it matters
---@param harm string
---@return string? problem
function partitioning.keyless_problem(node, run, least, harm)
  for _, source in ipairs(node.sources) do
    if source.kind == "input" and run.context.container.model:partition_count(source.id) >= least then
      return ("the message has no key, so %s; put partition_by before the %s to give it one"):format(harm, node.kind)
    end
  end
end

return partitioning
