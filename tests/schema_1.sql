-- The database of a swathd with schema 1, killed with jobs in every status. test_backup.py makes its store.
BEGIN TRANSACTION;
CREATE TABLE dependencies (job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,  needs INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (job, needs)) STRICT, WITHOUT ROWID;
CREATE TABLE documents (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,  request TEXT NOT NULL, outputs TEXT, log TEXT NOT NULL DEFAULT '', report TEXT) STRICT;
INSERT INTO "documents" VALUES(1,'{"inputs":{"image":{"address":"/files/flight 7/scene.img"}},"device":"auto","response":"document"}','{"image":{"file":"image.tif","media":"image/tiff; application=geotiff"},"preview":{"file":"preview.png","media":"image/png"}}','2027-01-02T11:56:12.735635Z Started on cpu.
2027-01-02T11:56:12.757591Z The stand-in has begun.
2027-01-02T11:56:12.761051Z Finished.
','{"device":"cpu"}');
INSERT INTO "documents" VALUES(2,'{"inputs":{"act":"fail","kind":"unreadable-file"},"device":"auto","response":"document"}',NULL,'2027-01-02T11:56:12.771873Z Started on cpu.
2027-01-02T11:56:12.771944Z The stand-in has begun.
2027-01-02T11:56:12.772255Z Failed: It was asked for.
',NULL);
INSERT INTO "documents" VALUES(3,'{"inputs":{"gate":"x"},"device":"auto","response":"document"}',NULL,'2027-01-02T11:56:12.781182Z Started on cpu.
2027-01-02T11:56:12.784132Z The stand-in has begun.
2027-01-02T11:56:12.798055Z Cancelled.
',NULL);
INSERT INTO "documents" VALUES(4,'{"inputs":{"gate":"old","text":"was running"},"device":"auto","response":"document"}',NULL,'',NULL);
INSERT INTO "documents" VALUES(5,'{"inputs":{"image":{"address":"/files/flight 7/scene.img"}},"device":"auto","response":"document"}',NULL,'',NULL);
INSERT INTO "documents" VALUES(6,'{"inputs":{"image":{"address":"/jobs/01a2d641-e63c-70f5-92eb-0d797ba2976f/results/image"}},"device":"auto","response":"document","outputs":{"image":"value"}}',NULL,'',NULL);
CREATE TABLE jobs (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,  owner INTEGER NOT NULL REFERENCES users, process TEXT NOT NULL, device TEXT NOT NULL,  status TEXT NOT NULL, created INTEGER NOT NULL, started INTEGER NOT NULL DEFAULT 0,  finished INTEGER NOT NULL DEFAULT 0, crashes INTEGER NOT NULL DEFAULT 0,  alone INTEGER NOT NULL DEFAULT 0, error_kind TEXT, error_field TEXT, error_detail TEXT) STRICT;
INSERT INTO "jobs" VALUES(1,'01a2d641-e63c-70f5-92eb-0d797ba2976f',1,'copy','cpu','successful',1798890972732317,1798890972735610,1798890972761058,0,0,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(2,'01a2d641-e660-75d4-9d15-f84a4b95ed6c',1,'act','cpu','failed',1798890972768192,1798890972771335,1798890972772257,0,0,'unreadable-file','kind','It was asked for.');
INSERT INTO "jobs" VALUES(3,'01a2d641-e669-7d5d-8d26-73a1ed60fbf2',1,'act','cpu','dismissed',1798890972777921,1798890972780502,1798890972792740,0,0,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(4,'01a2d641-e680-785e-85f9-7cc30009e16b',1,'act','cpu','running',1798890972800104,1798890972805047,0,0,0,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(5,'01a2d641-e68b-7e4b-bb8c-00fa74b75211',1,'copy','cpu','accepted',1798890972811436,0,0,0,0,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(6,'01a2d641-e691-7a47-8999-f187bef8163b',1,'copy','cpu','accepted',1798890972817644,0,0,0,0,NULL,NULL,NULL);
CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,  administrator INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO "users" VALUES(1,'admin',1);
CREATE INDEX jobs_waiting ON jobs (device) WHERE status = 'accepted';
CREATE INDEX jobs_by_owner ON jobs (owner, created);
CREATE INDEX jobs_by_status ON jobs (owner, status, created);
CREATE INDEX jobs_by_process ON jobs (owner, process, status, created);
CREATE INDEX dependencies_by_need ON dependencies (needs);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('users',1);
INSERT INTO "sqlite_sequence" VALUES('jobs',6);
COMMIT;
PRAGMA user_version = 1;
