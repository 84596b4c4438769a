CREATE DATABASE crosstrace
CREATE TABLE crosstrace.events_local ( hour UInt32,  task_low UInt64,  task_high UInt64,  id UInt64,  operation UInt64,  time Int64,  name String,  layer UInt8,  kind UInt8,  keys Array(String),  host String,  service String,  program String,  pid Int64,  edges String,  cells Array(String)) ENGINE = MergeTree() PARTITION BY (hour, time < 0) ORDER BY task_low SETTINGS index_granularity = 8192
INSERT INTO crosstrace.events_local VALUES (499523,1,1,1,0,5,'op',0,1,[],'h','svc','prog',7,'',[]),(499523,1,1,2,1,3,'op',0,2,['a','b','c','d','e','f','g'],'h','svc','prog',7,'\0\0\0\0\0\0\0\x01\x02\0\0\0\0\0\0\0\0c\x01\x06a rule',['','11','2-1','34591870180066957722','4text','5x\0','62'])
CREATE TABLE crosstrace.shapes_local ( entry String) ENGINE = ReplacingMergeTree() ORDER BY entry SETTINGS index_granularity = 8192
INSERT INTO crosstrace.shapes_local VALUES ('\x02op\0\x01'),('\x02op\0\x02\x01a\x01b\x01c\x01d\x01e\x01f\x01g')
CREATE TABLE crosstrace.losses_local ( process String,  dropped UInt64,  noticed Int64) ENGINE = ReplacingMergeTree(dropped) ORDER BY process SETTINGS index_granularity = 8192
INSERT INTO crosstrace.losses_local VALUES ('\x01h\x03svc\x04prog\x0e',4,1798284841662618546)
CREATE TABLE crosstrace.notes_local ( hour UInt32,  topic String,  version UInt64,  body String,  stamp DateTime DEFAULT now()) ENGINE = ReplacingMergeTree(version) PARTITION BY hour ORDER BY topic SETTINGS index_granularity = 8192
INSERT INTO crosstrace.notes_local VALUES (0,'query/ops',1798284841737567174,'\x03ops\x19From o In op Select COUNT\x01\x94x\xdf\xc7`\xc2\x18\xd7\x06),\t\x01','2026-12-26 11:34:01'),(0,'sampling',1798284841711655432,'{"head": "5%"}','2026-12-26 11:34:01')
CREATE TABLE crosstrace.version ( number UInt32) ENGINE = ReplacingMergeTree() ORDER BY number SETTINGS index_granularity = 8192
INSERT INTO crosstrace.version VALUES (1)
