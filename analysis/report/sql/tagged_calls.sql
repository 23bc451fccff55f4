-- The services that have calls with one tag, and the fees without a price that those calls had.
SELECT
    groupUniqArray(tags[{service_tag:String}]) AS services,
    arraySort(groupUniqArrayArray(20)(CAST(unpriced_fees AS Array(String)))) AS unpriced_fees
FROM calls
WHERE project = {project:String} AND day BETWEEN {since:Date} AND {until:Date} AND tags[{tag_key:String}] = {tag_value:String}
