"""What every stage shares: columns, blocks of data, expressions, formulas and option tables."""
