"""How complete data are generated."""
