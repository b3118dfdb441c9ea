"""Reading tables from CSV, Excel and Parquet files as people save them."""
