"""What commands and routes do: jobs that run once, such as a scan, and the parts that `up` and `sink` keep running."""
