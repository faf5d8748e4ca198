"""How the names of tables end."""

TEXT = (".csv", ".tsv", ".csv.gz", ".tsv.gz")  # a file of any other name is tried as text too
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SPSS = (".sav", ".zsav", ".por")
STATA = (".dta",)
SAS = (".sas7bdat", ".xpt")
STATISTICAL = (*SPSS, *STATA, *SAS)
ZIP = (".zip",)
