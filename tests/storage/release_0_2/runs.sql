BEGIN TRANSACTION;
CREATE TABLE react_agent_batch_rows (
	batch TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	charged TEXT NOT NULL, 
	result TEXT, 
	PRIMARY KEY (batch, "key")
);
INSERT INTO "react_agent_batch_rows" VALUES('questions@f343e720','db57527ca1b76d7cb5c7778318774142-1','0.00108','{"run_id": "01a2c4e4-64e7-7468-8395-b9a3018dff25", "output": "Paris", "reason": "final_answer", "iterations": 1, "elapsed": 0.005, "cost": 0.00108, "forced": false, "correct": null}');
INSERT INTO "react_agent_batch_rows" VALUES('questions@f343e720','c92ef1859d86c88191bce2bef933e0c8-1','0.00108','{"run_id": "01a2c4e4-64f4-77c3-b842-e7a81cd4dd92", "output": "Rome", "reason": "final_answer", "iterations": 1, "elapsed": 0.002, "cost": 0.00108, "forced": false, "correct": null}');
INSERT INTO "react_agent_batch_rows" VALUES('questions@f343e720','dc17cae871ff131429a83e18df0a0614-1','1',NULL);
CREATE TABLE react_agent_batches (
	id TEXT NOT NULL, 
	process TEXT, 
	PRIMARY KEY (id)
);
CREATE TABLE react_agent_budget_holdings (
	name TEXT NOT NULL, 
	per TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	period TEXT NOT NULL, 
	reserved TEXT NOT NULL, 
	for_calls TEXT NOT NULL, 
	for_closing TEXT NOT NULL, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (name, per, holder)
);
CREATE TABLE react_agent_budgets (
	name TEXT NOT NULL, 
	per TEXT NOT NULL, 
	period TEXT NOT NULL, 
	max_cost TEXT NOT NULL, 
	spent TEXT NOT NULL, 
	PRIMARY KEY (name, per, period)
);
INSERT INTO "react_agent_budgets" VALUES('team','','','5','0.00111');
CREATE TABLE react_agent_documents (
	run INTEGER NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "react_agent_documents" VALUES(1,'{"format": 1, "reason": "final_answer", "details": {}, "answer_source": "model", "input": "France?", "output": "Paris", "iterations": 1, "elapsed": 0.005116717000021254, "steps": [], "usage": {"input_tokens": 96, "output_tokens": 12, "cost": "0.00108", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0, "partial_cost": "0"}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2c4e4-64e7-7468-8395-b9a3018dff25", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-30T03:00:32.109104+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["batch:questions@f343e720"], "name": null, "pending": [], "correct": null, "has_text": true, "limits": {"max_iterations": 10.0, "max_cost": 1.0}, "stopped_at": null, "needs": {"time": 0.006210762499989642, "cost": "0.00737", "closing_call": true}}');
INSERT INTO "react_agent_documents" VALUES(2,'{"format": 1, "reason": "final_answer", "details": {}, "answer_source": "model", "input": "Italy?", "output": "Rome", "iterations": 1, "elapsed": 0.0017018249999978252, "steps": [], "usage": {"input_tokens": 96, "output_tokens": 12, "cost": "0.00108", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0, "partial_cost": "0"}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2c4e4-64f4-77c3-b842-e7a81cd4dd92", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-30T03:00:32.118653+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["batch:questions@f343e720"], "name": null, "pending": [], "correct": null, "has_text": true, "limits": {"max_iterations": 10.0, "max_cost": 1.0}, "stopped_at": null, "needs": {"time": 0.002045539999997459, "cost": "0.00736", "closing_call": true}}');
INSERT INTO "react_agent_documents" VALUES(3,'{"format": 1, "reason": "awaiting_approval", "details": {"tools": ["refund"]}, "answer_source": "forced", "input": "Refund 17.", "output": "The run is waiting for approval to call refund.", "iterations": 1, "elapsed": 0.020930757999963134, "steps": [], "usage": {"input_tokens": 97, "output_tokens": 14, "cost": "0.00111", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0, "partial_cost": "0"}, "confidence": null, "abandoned": [], "closing_error": null, "id": "waiting", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-30T03:00:32.402658+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": [], "name": null, "pending": [{"tool": "refund", "tool_input": "17", "call_id": null}], "correct": null, "has_text": true, "limits": {"max_iterations": 10.0, "max_cost": 1.0}, "stopped_at": null, "needs": {"time": 0.025999389999995515, "cost": "0.00739", "closing_call": true}}');
INSERT INTO "react_agent_documents" VALUES(4,'{"format": 1, "reason": "final_answer", "details": {}, "answer_source": "model", "input": "Refund 3.", "output": "Refunded 三", "iterations": 2, "elapsed": 0.007835446000001411, "steps": [], "usage": {"input_tokens": 212, "output_tokens": 27, "cost": "0.00239", "estimated": false, "model_calls": 2, "tool_calls": 1, "partial_cost": "0"}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0, "partial_cost": "0"}, "confidence": null, "abandoned": [], "closing_error": null, "id": "finished", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-30T03:00:32.427090+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["shop"], "name": null, "pending": [], "correct": null, "has_text": true, "limits": {"max_iterations": 10.0, "max_cost": 1.0}, "stopped_at": null, "needs": {"time": 0.009711665000011749, "cost": "0.01127", "closing_call": true}}');
INSERT INTO "react_agent_documents" VALUES(5,'{"format": 1, "reason": "mine", "details": {"note": "logged"}, "answer_source": null, "input": null, "output": null, "iterations": 0, "elapsed": 0.0, "steps": [], "usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0, "partial_cost": "0"}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0, "partial_cost": "0"}, "confidence": null, "abandoned": [], "closing_error": null, "id": "71601281-079a-43ba-b7e5-a392f6c69d4a", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-30T03:00:32.446410+00:00", "kind": "agent", "model": null, "preset": null, "tags": [], "name": null, "pending": [], "correct": null, "has_text": true, "limits": {}, "stopped_at": null, "needs": null}');
CREATE TABLE react_agent_durable_entries (
	run TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run, position)
);
INSERT INTO "react_agent_durable_entries" VALUES('killed',0,'{"format": 1, "type": "reply", "text": "Thought: I need a tool.\nAction: refund\nAction Input: 1", "actions": [{"tool": "refund", "tool_input": "1", "log": "Thought: I need a tool.\nAction: refund\nAction Input: 1", "call_id": null, "messages": []}], "finish": null, "error": null, "confidence": null, "truncated": false}');
INSERT INTO "react_agent_durable_entries" VALUES('killed',1,'{"format": 1, "type": "calls_started", "decisions": [{"allowed": true, "tool_input": null, "reason": ""}]}');
INSERT INTO "react_agent_durable_entries" VALUES('killed',2,'{"format": 1, "type": "step", "step": {"iteration": 1, "reply": "Thought: I need a tool.\nAction: refund\nAction Input: 1", "action": {"tool": "refund", "tool_input": "1", "call_id": null}, "observation": "Refunded 1", "status": "ok", "error": null, "usage": {"input_tokens": 97, "output_tokens": 14, "cost": "0.00111", "estimated": false, "model_calls": 1, "tool_calls": 1, "partial_cost": "0"}, "elapsed": 0.009596031000000949, "confidence": null, "note": null, "replied_at": 0.007941383999991558, "returned_at": null, "traceback": null, "needed_cost": "0.00740", "needed_tokens": 740}, "action": {"tool": "refund", "tool_input": "1", "log": "Thought: I need a tool.\nAction: refund\nAction Input: 1", "call_id": null, "messages": []}, "value": null}');
INSERT INTO "react_agent_durable_entries" VALUES('killed',3,'{"format": 1, "type": "reply", "text": "Thought: I need a tool.\nAction: refund\nAction Input: 2", "actions": [{"tool": "refund", "tool_input": "2", "log": "Thought: I need a tool.\nAction: refund\nAction Input: 2", "call_id": null, "messages": []}], "finish": null, "error": null, "confidence": null, "truncated": false}');
INSERT INTO "react_agent_durable_entries" VALUES('killed',4,'{"format": 1, "type": "calls_started", "decisions": [{"allowed": true, "tool_input": null, "reason": ""}]}');
INSERT INTO "react_agent_durable_entries" VALUES('waiting',0,'{"format": 1, "type": "reply", "text": "Thought: I need a tool.\nAction: refund\nAction Input: 17", "actions": [{"tool": "refund", "tool_input": "17", "log": "Thought: I need a tool.\nAction: refund\nAction Input: 17", "call_id": null, "messages": []}], "finish": null, "error": null, "confidence": null, "truncated": false}');
INSERT INTO "react_agent_durable_entries" VALUES('waiting',1,'{"format": 1, "type": "awaiting_approval", "positions": [0]}');
CREATE TABLE react_agent_durable_runs (
	id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	identity TEXT NOT NULL, 
	header TEXT NOT NULL, 
	progress TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "react_agent_durable_runs" VALUES('killed','running','74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b:0a92deb8b4a81fca70144f19ec01f90c8d0f48a076f4a77ce11c29a658ff4eb5','{"format": 1, "inputs": {"input": {"value": "Refund both."}}, "limits": {"max_iterations": null, "max_execution_time": null}, "budgets": [], "require_approval": [], "tags": [], "caller_data": null}','{"usage": {"input_tokens": 213, "output_tokens": 28, "cost": "0.00241", "estimated": false, "model_calls": 2, "tool_calls": 1, "partial_cost": "0"}, "elapsed": 0.011908620000042447}');
INSERT INTO "react_agent_durable_runs" VALUES('waiting','suspended','74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b:48825a866c5c2259c18b30805ddaf99fb7cf52bdc9d4add3d03545823eb1c596','{"format": 1, "inputs": {"input": {"value": "Refund 17."}}, "limits": {"max_iterations": null, "max_execution_time": null}, "budgets": [["team", null, "5"]], "require_approval": ["refund"], "tags": [], "caller_data": null}','{"usage": {"input_tokens": 97, "output_tokens": 14, "cost": "0.00111", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "elapsed": 0.021169294000003447, "outputs": {"output": "The run is waiting for approval to call refund."}}');
INSERT INTO "react_agent_durable_runs" VALUES('finished','finished','74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b:f1dfc648ade026ebb7126838850e0c48c065002d7045d0016a0c5d599533ae5c','{}','{"usage": {"input_tokens": 212, "output_tokens": 27, "cost": "0.00239", "estimated": false, "model_calls": 2, "tool_calls": 1, "partial_cost": "0"}, "elapsed": 0.007981029000006856, "outputs": {"output": "Refunded \u4e09"}}');
CREATE TABLE react_agent_leases (
	name TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	pid BIGINT NOT NULL, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "react_agent_leases" VALUES('the run ''killed''','554c68d1-7e47-46a3-9917-95819c4b02d4',8415,1.79859963981000661845e+09);
INSERT INTO "react_agent_leases" VALUES('batch questions@f343e720','2f3c2fe7-ab6d-4094-bd67-4ad88f18c4f4',8419,1.79859964009501791006e+09);
CREATE TABLE react_agent_runs (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	parent_id TEXT, 
	microseconds BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	model TEXT, 
	preset TEXT, 
	iterations INTEGER NOT NULL, 
	elapsed DOUBLE NOT NULL, 
	cost DOUBLE, 
	own_cost DOUBLE NOT NULL, 
	own_input_tokens BIGINT NOT NULL, 
	own_output_tokens BIGINT NOT NULL, 
	unanswered SMALLINT NOT NULL, 
	confidence DOUBLE, 
	correct SMALLINT, name TEXT, needed_time DOUBLE, needed_cost DOUBLE, 
	PRIMARY KEY (number)
);
INSERT INTO "react_agent_runs" VALUES(1,'01a2c4e4-64e7-7468-8395-b9a3018dff25',NULL,1798599632109104,'agent','final_answer','scripted',NULL,1,0.00512,0.00108,0.00108,96,12,0,NULL,NULL,NULL,0.00622,0.00737);
INSERT INTO "react_agent_runs" VALUES(2,'01a2c4e4-64f4-77c3-b842-e7a81cd4dd92',NULL,1798599632118653,'agent','final_answer','scripted',NULL,1,0.00171,0.00108,0.00108,96,12,0,NULL,NULL,NULL,0.00205,0.00736);
INSERT INTO "react_agent_runs" VALUES(3,'waiting',NULL,1798599632402658,'agent','awaiting_approval','scripted',NULL,1,0.021,0.00111,0.00111,97,14,1,NULL,NULL,NULL,0.026,0.00739);
INSERT INTO "react_agent_runs" VALUES(4,'finished',NULL,1798599632427090,'agent','final_answer','scripted',NULL,2,0.00784,0.00239,0.00239,212,27,0,NULL,1,NULL,0.00972,0.0113);
INSERT INTO "react_agent_runs" VALUES(5,'71601281-079a-43ba-b7e5-a392f6c69d4a',NULL,1798599632446410,'agent','mine',NULL,NULL,0,0.0,0.0,0.0,0,0,1,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE react_agent_steps (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	tool TEXT, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run, position)
);
INSERT INTO "react_agent_steps" VALUES(1,0,'answer',NULL,'{"iteration": 1, "reply": "Thought: I know the answer.\nFinal Answer: Paris", "action": null, "observation": null, "status": "answer", "error": null, "usage": {"input_tokens": 96, "output_tokens": 12, "cost": "0.00108", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "elapsed": 0.004816184999981488, "confidence": null, "note": null, "replied_at": 0.004728119999981573, "returned_at": null, "traceback": null, "needed_cost": "0.00737", "needed_tokens": 737}');
INSERT INTO "react_agent_steps" VALUES(2,0,'answer',NULL,'{"iteration": 1, "reply": "Thought: I know the answer.\nFinal Answer: Rome", "action": null, "observation": null, "status": "answer", "error": null, "usage": {"input_tokens": 96, "output_tokens": 12, "cost": "0.00108", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "elapsed": 0.001567412999975204, "confidence": null, "note": null, "replied_at": 0.0015266269999756332, "returned_at": null, "traceback": null, "needed_cost": "0.00736", "needed_tokens": 736}');
INSERT INTO "react_agent_steps" VALUES(4,0,'ok','refund','{"iteration": 1, "reply": "Thought: I need a tool.\nAction: refund\nAction Input: 3", "action": {"tool": "refund", "tool_input": "3", "call_id": null}, "observation": "Refunded 3", "status": "ok", "error": null, "usage": {"input_tokens": 96, "output_tokens": 14, "cost": "0.00110", "estimated": false, "model_calls": 1, "tool_calls": 1, "partial_cost": "0"}, "elapsed": 0.004868101999988994, "confidence": null, "note": null, "replied_at": 0.003697992000013528, "returned_at": null, "traceback": null, "needed_cost": "0.00738", "needed_tokens": 738}');
INSERT INTO "react_agent_steps" VALUES(4,1,'answer',NULL,'{"iteration": 2, "reply": "Thought: I know the answer.\nFinal Answer: Refunded 三", "action": null, "observation": null, "status": "answer", "error": null, "usage": {"input_tokens": 116, "output_tokens": 13, "cost": "0.00129", "estimated": false, "model_calls": 1, "tool_calls": 0, "partial_cost": "0"}, "elapsed": 0.007648275999997622, "confidence": null, "note": null, "replied_at": 0.007608021000010012, "returned_at": null, "traceback": null, "needed_cost": "0.01127", "needed_tokens": 1127}');
CREATE TABLE react_agent_tags (
	run INTEGER NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (run, tag)
);
INSERT INTO "react_agent_tags" VALUES(1,'batch:questions@f343e720');
INSERT INTO "react_agent_tags" VALUES(2,'batch:questions@f343e720');
INSERT INTO "react_agent_tags" VALUES(4,'shop');
CREATE TABLE react_agent_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT react_agent_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "react_agent_version" VALUES('0003');
CREATE UNIQUE INDEX react_agent_by_id ON react_agent_runs (id);
CREATE INDEX react_agent_by_time ON react_agent_runs (microseconds);
CREATE INDEX react_agent_by_tag ON react_agent_tags (tag);
CREATE INDEX react_agent_by_status ON react_agent_steps (status, run, tool);
CREATE INDEX react_agent_by_iterations ON react_agent_runs (reason, iterations, unanswered, own_cost, own_input_tokens, own_output_tokens, correct, kind, model, preset, microseconds);
CREATE INDEX react_agent_by_elapsed ON react_agent_runs (reason, elapsed, kind, model, preset, microseconds);
CREATE INDEX react_agent_by_cost ON react_agent_runs (reason, cost, kind, model, preset, microseconds);
COMMIT;
