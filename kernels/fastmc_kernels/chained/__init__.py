"""Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011), for any imputers."""
