INSERT INTO migrations (number, name) SELECT {number:UInt16}, {name:String}
