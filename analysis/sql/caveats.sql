-- For each fee without a price, the calls that had it. Under the empty name, the calls priced by the provider's figure.
SELECT arrayJoin(if(input_cost_usd IS NULL, [''], CAST(unpriced_fees AS Array(String)))) AS fee, count() AS calls
FROM calls
WHERE cost_usd IS NOT NULL
GROUP BY fee
