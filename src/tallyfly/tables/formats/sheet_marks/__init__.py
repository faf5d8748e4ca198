"""What a sheet marks beside its values, which calamine does not give: one file for each format of workbook."""
